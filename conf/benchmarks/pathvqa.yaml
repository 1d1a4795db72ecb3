# PathVQA (He et al., 2020): questions about pathology images. The fields below are the nested
# columns in the files of its baseline.
name: PathVQA
published: true
several_layouts: true
known_by: [[sentf, labelf]]
fields: {question: sentf.pvqa, answer: labelf.pvqa}
splits:
  train: [pvqa_train.json]
  val: [pvqa_val.json]
  test: [pvqa_test.json]
