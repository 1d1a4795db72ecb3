# MMMU (Yue et al., 2024): college-level questions in many subjects.
# known_by recognises its Parquet files, its file of answers and its files of model outputs.
name: MMMU
published: true
several_layouts: true
known_by: [[topic_difficulty, subfield], [(the key), question_type, ground_truth], [index2ans]]
fields:
  image: image_1
  options: index2ans
  prediction: [parsed_pred, response]
metric: mmmu
prompt: "{question}\n\nAnswer the question using a single word or phrase."
choice_prompt: "{question}\n{options}\n\nAnswer with the option's letter from the given choices directly."
extract: [mmmu_letter, any_mention, as_written]
categories:
  subject: {column: question_id, pattern: '^[a-z]+_(.+)_\d+$'}  # As in validation_Art_Theory_7.
  discipline:
    column: subject
    groups:
      Art and Design: [Art, Art_Theory, Design, Music]
      Business: [Accounting, Economics, Finance, Manage, Marketing]
      Science: [Biology, Chemistry, Geography, Math, Physics]
      Health and Medicine:
        [Basic_Medical_Science, Clinical_Medicine, Diagnostics_and_Laboratory_Medicine, Pharmacy,
         Public_Health]
      Humanities and Social Science: [History, Literature, Psychology, Sociology]
      Tech and Engineering:
        [Agriculture, Architecture_and_Engineering, Computer_Science, Electronics, Energy_and_Power,
         Materials, Mechanical_Engineering]
  difficulty: topic_difficulty
