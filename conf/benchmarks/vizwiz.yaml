# VizWiz (Gurari et al., 2018): questions that blind people asked about their own photographs.
name: VizWiz
published: true
several_layouts: true
known_by: [[answers, answerable]]
fields: {answer: answers}
official: true
known_by_values: {question_id: [VizWiz_*]}
prompt: |-
  {Question}
  When the provided information is insufficient, respond with 'Unanswerable'.
  Answer the question using a single word or phrase.
extract: [evalai_form]
categories: [category]
