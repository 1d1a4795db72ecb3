# MMBench (Liu et al., 2024): multiple choice, asked again with the options turned.
# known_by recognises VLMEvalKit's tables and lmms-eval's.
name: MMBench
published: true
several_layouts: true
known_by: [[index, hint, l2-category], [index, hint, L2-category]]
metric: choice
choice_prompt: |-
  {question} There are several options:
  {options}

  Answer with the option's letter from the given choices directly.
context_prompt: "{context} "
extract: [only_letter, only_quoted, likeliest_letter]
circular: true
categories: [category, l2-category]
