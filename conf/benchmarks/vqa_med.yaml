# VQA-Med (Ben Abacha et al., 2019): questions about radiology images. Its files have no header.
name: VQA-Med
published: true
several_layouts: true
headers:
  - [image, question]
  - [image, question, answer]
  - [image, question_type, question, answer]
  - [image, prediction]
separator: "#"
splits:
  train: [All_QA_Pairs_train.txt]
  val: [All_QA_Pairs_val.txt]
  test: [VQAMed2019_Test_Questions_w_Ref_Answers.txt]
