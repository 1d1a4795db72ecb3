# A-OKVQA (Schwenk et al., 2022), scored as multiple choice.
name: A-OKVQA (multiple choice)
published: true
several_layouts: true
fields: {answer: correct_choice_idx, prediction: multiple_choice}
metric: choice
