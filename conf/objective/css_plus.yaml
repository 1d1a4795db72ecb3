# CSS with soft targets for the hidden copy.
defaults:
  - css
  - _self_

_target_: vqa_cl.objectives.css.CSSPlus
