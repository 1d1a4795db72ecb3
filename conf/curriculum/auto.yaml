# curriculum=auto is the same as naming none: the data set, the recipe and the model choose.
# That is ecl for fine-tuning. Without fine-tuning it is none, but for recipe=paper on VQA.
