# VQA-CP v2 (Agrawal et al., 2018): VQA v2 split anew, so that the common answers to each type of
# question differ between training and test.
name: VQA-CP v2
published: true
several_layouts: true
fields: {answer: answers}
official: true
splits:
  train: [vqacp_v2_train_questions.json, vqacp_v2_train_annotations.json]
  test: [vqacp_v2_test_questions.json, vqacp_v2_test_annotations.json]
