# The training set again, as a control.
method:
  _target_: vqa_cl.augment.base.Originals
