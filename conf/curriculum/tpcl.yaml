# TPCL: a growing share of the question types.
_target_: vqa_cl.curricula.tpcl.TPCL
order: hard  # Which question types come first: hard or easy.
mixed: false  # Shuffle the types together. conf/recipe/auto.yaml turns this on.
