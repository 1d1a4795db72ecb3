# CLEVR (Johnson et al., 2017) and data sets built on it. dataset=clevr finds their splits.
name: CLEVR
published: true
several_layouts: true
known_by: [[image_index, question_index], [image_index, image_filename], [image_index, program]]
fields: {question_id: question_index}
