# The network's own loss.
_target_: vqa_cl.objectives.plain.Plain
