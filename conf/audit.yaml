defaults:
  - audit_schema
  - layers
  - _self_

hydra:
  help:
    template: |
      usage: vqa-cl audit [KEY=VALUE ...]

      Ranks the training rows by how likely their answer is wrong, and lists other problems.

        plant=0.1            the share of answers made wrong in a copy, to test the list; 0 for none
        show=100             how many suspects the page shows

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
