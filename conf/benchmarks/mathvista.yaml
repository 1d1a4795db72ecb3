# MathVista (Lu et al., 2024): mathematical questions about figures.
name: MathVista
published: true
several_layouts: true
known_by: [[pid, choices, precision]]
fields:
  question_id: pid
  image: [decoded_image, image]
  prediction: [prediction, extraction]
metric: choice
