# @package _global_
# The papers' presets stay as they are. Every other preset takes conf/amendments/auto.yaml, and
# those for VQA also conf/schedule/auto.yaml.
