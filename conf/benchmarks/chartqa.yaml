# ChartQA (Masry et al., 2022): questions about charts.
name: ChartQA
published: true
several_layouts: true
known_by: [[imgname, query, label], [human_or_machine]]
metric: relaxed
splits:
  train: [train_human.json, train_augmented.json]
  val: [val_human.json, val_augmented.json]
  test: [test_human.json, test_augmented.json]
# These values identify the table on the Hugging Face Hub, and a log of lmms-eval's samples.
known_by_values: {type: [human_test, augmented_test], relaxed_overall: "*"}
prompt: "{question}\nAnswer the question with a single word."
extract: [as_written]
categories:
  author:
    column: [type, human_or_machine, (the file)]
    pattern: (human|augmented|machine|^[01]$)
    groups: {human: ["0"], augmented: [machine, "1"]}
