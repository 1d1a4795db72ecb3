# ScienceQA (Lu et al., 2022): multiple-choice school science. Each picture is called image.png,
# in a folder named after its question.
name: ScienceQA
published: true
several_layouts: true
known_by: [[choices, lecture, skill]]
image_path: $question_id/$image
skips_text_only: true
metric: choice
choice_prompt: "{question}\n{options}\nAnswer with the option's letter from the given choices directly."
context_prompt: "Context: {context}\n"
extract: [leading_letter, stated_letter]
categories:
  subject: subject
  topic: topic
  grades:
    column: grade
    groups:
      1-6: [grade1, grade2, grade3, grade4, grade5, grade6]
      7-12: [grade7, grade8, grade9, grade10, grade11, grade12]
