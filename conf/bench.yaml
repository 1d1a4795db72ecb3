defaults:
  - bench_schema
  - common
  - _self_

hydra:
  help:
    header: |-
      vqa-cl bench [KEY=VALUE ...]: time our code beside a plain implementation.

        quick=true takes under two minutes
        dataset, dataset.* and preset, as for train, choose the data of time_to_accuracy
