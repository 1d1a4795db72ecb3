# TextVQA (Singh et al., 2019): questions about the text in photographs.
name: TextVQA
published: true
known_by: [[image_classes]]
metric: vqa_normalised
official: true
prompt: "{Question}\nAnswer the question using a single word or phrase."
