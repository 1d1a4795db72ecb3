# Yue et al., 2024. The field sets are those of its Parquet files, its answers and its outputs.
name: MMMU
known_by: [[topic_difficulty, subfield], [(the key), question_type, ground_truth], [index2ans]]
fields:
  image: image_1
  options: index2ans
  prediction: [parsed_pred, response]
metric: mmmu
