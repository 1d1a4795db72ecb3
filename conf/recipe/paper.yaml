# @package _global_
# The papers' method: nothing changes.
