# MMMU-Pro (Yue et al., 2025): a harder MMMU, with more options.
name: MMMU-Pro
published: true
several_layouts: true
known_by: [[topic_difficulty, subject], [pred_indexs]]
fields:
  image: image_1
  prediction: [pred_indexs, response]
metric: choice
choice_prompt: "{question}\n{options}\n\nAnswer with the option letter from the given choices directly."
categories:
  subject: subject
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
