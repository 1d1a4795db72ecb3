defaults:
  - train_schema
  - layers
  - _self_

hydra:
  help:
    template: |
      usage: vqa-cl train [-m] [KEY=VALUE ...]
             vqa-cl train resume=RUN_DIR

      Trains a model, fine-tunes it on new question-image pairs, and scores it.
      With -m, it runs once for each value in a list such as seed=0,1,2.

      Data
        dataset=demo         custom, easy_vqa, vqa_v2, vqacp_v2, clevr, s_clevr_20, clevr_world
        dataset.root=DIR     your questions and answers, such as train.csv and val.csv
        dataset.images=DIR   your pictures; or dataset.features=DIR for region features
        dataset.share=1      train on this share of the questions
        dataset.subset=DIR   train on what `vqa-cl select` chose; dataset.share_by=auto chooses now
        preset=NAME          take the defaults of another data set

      Method
        model=updn           lmh, rubi, css, css_plus, blind, bag, matching, transformer,
                             execution_engine, or vlm for a vision-language model
        model.name=NAME      for model=vlm: a model on huggingface.co, or a folder
        recipe=auto          paper is the published method; robust is for changed answer priors
        augment=kddaug       what to fine-tune on: official, originals, or none for no fine-tuning
        augment.teacher=auto who answers the new pairs: ensemble, self, vlm, lmh, css, css_plus
        curriculum=auto      which samples come when: none, ecl, cl, length, answerh, hardex,
                             paced, reducible, chosen, tpcl, infobatch, superloss, random
        curriculum.p=auto    how fast ECL admits samples; curriculum.q is how fast it drops them
        regularizer=none     dropout, l1, l2

      Training (finetune.epochs and so on set the second stage)
        train.epochs=N       a number, or auto to stop when the hold-out's score stops rising
        train.steps=N        a budget of optimiser steps, in place of epochs
        train.batch_size=N
        train.lr=RATE        the learning rate
        holdout=auto         the share of the training set that is set aside to choose the model
        seed=0

      The run
        out=DIR              where the model and the results go; by default below outputs/
        cache=outputs/cache  where finished stages are kept for later runs
        device=auto          cpu, cuda, cuda:1, mps
        control=false        also train on random subsets of the curriculum's sizes
        experiment=NAME      a ready sweep, such as shares, regimes or ecl_table1

      A later one of these wins: defaults, data set, recipe, model, experiment, what you type.
      Add --cfg job to print all the settings, as they will run.
      docs/configuration.md explains the rest.
