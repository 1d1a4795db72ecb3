# He et al., 2020. The names with a dot are those of its baseline's files.
name: PathVQA
published: true
several_layouts: true
known_by: [[sentf, labelf]]
fields: {question: sentf.pvqa, answer: labelf.pvqa}
splits:
  train: [pvqa_train.json]
  val: [pvqa_val.json]
  test: [pvqa_test.json]
