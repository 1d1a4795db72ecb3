# Masry et al., 2022.
name: ChartQA
known_by: [[imgname, query, label], [human_or_machine]]
metric: relaxed
splits:
  train: [train_human.json, train_augmented.json]
  val: [val_human.json, val_augmented.json]
  test: [test_human.json, test_augmented.json]
