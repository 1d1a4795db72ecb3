# Lu et al., 2022. Each picture is called image.png, in a folder named after its question.
name: ScienceQA
known_by: [[choices, lecture, skill]]
image_path: $question_id/$image
skips_text_only: true
metric: choice
