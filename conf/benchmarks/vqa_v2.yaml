# VQA v2 (Goyal et al., 2017): open questions with ten answers each. OK-VQA has the same columns.
name: VQA
published: true
several_layouts: true
known_by: [[answers, multiple_choice_answer]]
fields: {answer: answers}
official: true
splits:
  train: [v2_OpenEnded_mscoco_train2014_questions.json, v2_mscoco_train2014_annotations.json]
  val: [v2_OpenEnded_mscoco_val2014_questions.json, v2_mscoco_val2014_annotations.json]
  test: [v2_OpenEnded_mscoco_test2015_questions.json]
  test-dev: [v2_OpenEnded_mscoco_test-dev2015_questions.json]
prompt: "{question}\nAnswer the question using a single word or phrase."
