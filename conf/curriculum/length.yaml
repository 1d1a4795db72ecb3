# Short questions or programs first.
_target_: vqa_cl.curricula.length.Length
ramp: 0.5  # The share of the epochs after which every sample is in.
