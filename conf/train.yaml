# Settings and their defaults are dataclasses, starting from vqa_cl/pipeline/settings.py.
defaults:
  - train_schema
  - dataset: demo
  - preset: ${dataset}  # Sizes, schedule, and the default model, augment and curriculum.
  - regularizer: none
  - objective@train.objective: null
  - curriculum@train.curriculum: null
  - objective@finetune.objective: null
  - curriculum@finetune.curriculum: null
  - recipe: auto
  - common
  - _self_
  - experiment: null
  - arm: null  # A curriculum with a regularizer, for a sweep of some pairs and not all.

hydra:
  help:
    header: |-
      vqa-cl train [-m] [KEY=VALUE ...]: pretrain, augment, fine-tune and evaluate.

        dataset=demo|easy_vqa|vqacp_v2|vqa_v2|custom|clevr|s_clevr_{5,10,15,20}|clevr_demo|clevr_world
        model=updn|lmh|rubi|css|css_plus|blind|matching|transformer|vlm|execution_engine
        augment=kddaug|official|originals|none
        augment.teacher=auto|ensemble|self|vlm|lmh|css|css_plus
        curriculum=auto|ecl|cl|length|answerh|hardex|paced|reducible|tpcl|infobatch|superloss|random|none
        regularizer=none|dropout|l1|l2
        {train,finetune}.objective=plain|adjusted|lmh|rubi|css|css_plus
        {train,finetune}.curriculum=NAME
        {train,finetune}.steps=N is a budget of steps, in place of epochs
        {train,finetune}.optimiser=adamax|adam|adamw|sgd
        {train,finetune}.decay=none|linear|cosine|late
        {model.network,dataset.reader,augment.method}._target_=module.Class names a class of yours
        recipe=auto|paper|robust
        metric=auto|vqa|vqa_normalised|aokvqa|exact|accepted|anls|relaxed|choice|mmmu|pope
        benchmark=auto|none|NAME|FILE.yaml (see docs/benchmarks.md)
        dataset.by=[COLUMN,COLUMN] gives the scores for each value of those columns
        select=auto|last|accuracy|balanced|robust chooses a model on holdout=auto|SHARE of the training set
        preset=NAME takes the model size, teacher and schedule of another data set
        preset=objects is for COCO's instances_*.json as dataset.features
        experiment=NAME sweeps a table or figure, such as regimes (see conf/experiment)
      vqa-cl train resume=RUN_DIR goes on with a run that was stopped.
