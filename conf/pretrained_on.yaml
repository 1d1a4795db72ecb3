# What a pretrained model's makers say that it was trained on: by the last part of its name, each
# benchmark with the splits. A model that is not listed may have seen any of them.
blip-vqa-*:  # Li et al., 2022
  VQA: the train and val splits of VQA v2
  VQA-CP v2: the train and val splits of VQA v2, from which all of VQA-CP is drawn
smolvlm*:  # Through The Cauldron (Laurençon et al., 2024)
  VQA: the train split of VQA v2
  VQA-CP v2: the train split of VQA v2, which holds most of VQA-CP's test questions
  VQA-RAD: the train split of VQA-RAD
  A-OKVQA: the train split of A-OKVQA
  ChartQA: the train split of ChartQA
  CLEVR: the train split of CLEVR
  DocVQA: the train split of DocVQA
  ScienceQA: the train split of ScienceQA
  TextVQA: the train split of TextVQA
