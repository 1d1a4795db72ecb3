defaults:
  - eval_schema
  - dataset: null  # The data set that the checkpoint was trained on.
  - common
  - _self_

hydra:
  help:
    header: |-
      vqa-cl eval checkpoint=FILE_OR_RUN_DIR [dataset=NAME] [split=NAME]
      vqa-cl eval model=vlm model.name=NAME dataset=NAME [model.prompt=TEXT]
      vqa-cl eval predictions=FILE annotations=FILE [dataset.columns.FIELD=NAME] [split=NAME] [subset=true]

        metric=auto|vqa|vqa_normalised|aokvqa|exact|accepted|anls|relaxed|choice|mmmu|pope
        benchmark=auto|none|NAME|FILE.yaml (see docs/benchmarks.md)
        dataset.by=[COLUMN,COLUMN] gives the scores for each value of those columns
