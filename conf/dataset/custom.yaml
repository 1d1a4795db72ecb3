# Your own files, in dataset.root.
min_answer_count: null  # How often an answer must occur to be learnt. null goes by the size.
