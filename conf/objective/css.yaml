# LMH, with a second step on a copy of the batch whose critical regions or words are hidden.
defaults:
  - lmh
  - _self_

_target_: vqa_cl.objectives.css.CSS
question_share: 0.5  # How often the counterfactual batch changes the question, not the image.
candidates: 9  # The regions of highest hint score.
critical_share: 0.65
