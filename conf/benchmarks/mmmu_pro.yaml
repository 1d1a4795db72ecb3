# Yue et al., 2025.
name: MMMU-Pro
known_by: [[topic_difficulty, subject], [pred_indexs]]
fields:
  image: image_1
  prediction: [pred_indexs, response]
metric: choice
