# POPE (Li et al., 2023): yes/no questions that test whether a model sees objects that are absent.
name: POPE
published: true
several_layouts: true
known_by: [[question_id, image, text, label], [image_source, category, answer]]
fields: {answer: label}
metric: pope
answers: [yes, no]
splits:
  random: [coco_pope_random.json]
  popular: [coco_pope_popular.json]
  adversarial: [coco_pope_adversarial.json]
spare_id: id  # On the Hub, one table holds all three sets, and each numbers its own questions.
prompt: "{question}\nAnswer the question using a single word or phrase."
categories: [category]
