defaults:
  - select_schema
  - layers
  - _self_

hydra:
  help:
    template: |
      usage: vqa-cl select [KEY=VALUE ...]

      Writes the training records that are most worth training on, in the format of your file.

        keep=0.2             a share of the records, or above 1 a count
        method=auto          gaps, learnable, balanced, clusters, random
        dataset.by=[COLUMN]  also show how the mix of these columns changes

      Data, as for `vqa-cl train`
        dataset=demo         custom, easy_vqa, vqa_v2, vqacp_v2, clevr
        dataset.root=DIR     your questions and answers, such as train.csv
        dataset.images=DIR   your pictures; or dataset.features=DIR for region features

      The judge, which rates each row without having trained on it
        judge=auto           bag for short answers, vlm for long ones; or any other network
        judge.folds=3
        judge.epochs=N       for each fold; by default 0 for vlm
        model.name=NAME      for judge=vlm: a model on huggingface.co, or a folder

      It also takes out, seed, preset, cache and device. See docs/choosing.md.
