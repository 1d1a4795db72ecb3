# Label Studio's JSON export. Each annotator who did not skip the task gives an answer. It is in
# the control called `answer`, or else in the only text area or list of choices.
name: Label Studio
known_by: [[data, annotations]]
several_layouts: true
fields:
  answer:
    - annotations[was_cancelled!=true].result[from_name=answer].value.text|choices
    - annotations[was_cancelled!=true].result[type=textarea|choices][from_name=*].value.text|choices
    - annotations.result[from_name=answer].value.text|choices
    - annotations.result[type=textarea|choices][from_name=*].value.text|choices
  prediction:
    - predictions[-1].result[from_name=answer].value.text|choices
    - predictions[-1].result[type=textarea|choices][from_name=*].value.text|choices
