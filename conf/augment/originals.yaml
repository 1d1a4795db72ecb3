# Fine-tune on the training set itself. It shows what extra steps give without new pairs.
method:
  _target_: vqa_cl.augment.base.Originals
