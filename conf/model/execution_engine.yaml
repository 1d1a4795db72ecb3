# A network that is put together from each question's program.
defaults:
  - /objective: plain
  - _self_

network: execution_engine
