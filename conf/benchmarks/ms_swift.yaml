# What ms-swift's `swift infer` writes. The last of its messages is the model's reply, not the truth.
name: ms-swift
known_by: [[response, labels, messages]]
several_layouts: true
fields: {prediction: response, answer: labels}
skips_text_only: true
