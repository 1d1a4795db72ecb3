# DocVQA (Mathew et al., 2021): questions about scanned documents. The second set of columns
# under known_by recognises InfographicVQA.
name: DocVQA
published: true
several_layouts: true
known_by: [[ucsf_document_id], [questionId, answers, data_split], [questionId, docId]]
fields: {image: image_local_name}
metric: anls
prompt: "{question}\nAnswer the question using a single word or phrase."
extract: [as_written]
categories: [question_types]
