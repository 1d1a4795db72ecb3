_target_: vqa_cl.curricula.tpcl.TPCL
order: hard  # Which question types come first: hard or easy.
mixed: ${by_recipe:false,true}  # Shuffle the types together. The official code takes one after another.
