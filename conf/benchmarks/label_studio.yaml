# Label Studio's JSON export. Each annotator who did not skip the task gives an answer.
name: Label Studio
known_by: [[data, annotations]]
several_layouts: true
fields:
  answer:
    - annotations[was_cancelled!=true].result[from_name=answer].value.text
    - annotations[was_cancelled!=true].result[from_name=answer].value.choices
    - annotations[was_cancelled!=true].result[type=textarea].value.text
    - annotations[was_cancelled!=true].result[type=choices].value.choices
  prediction:
    - predictions[-1].result[from_name=answer].value.text
    - predictions[-1].result[from_name=answer].value.choices
    - predictions[-1].result[type=textarea].value.text
    - predictions[-1].result[type=choices].value.choices
