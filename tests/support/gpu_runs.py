"""Short runs for a GPU, real or pretend."""

from helpers import NET, TINY, TINY_CLEVR

SMALL = (
    *TINY,
    "dataset.world.train_images=12",
    "dataset.world.eval_images=3",
    "augment.max_pairs=60",
    "train.batch_size=24",
    "finetune.batch_size=20",
    "train.epochs=1",
)
ALONE = (*SMALL, "augment=none", "train.epochs=2")
PAPER = (*ALONE, "recipe=paper")
BUDGET = (*ALONE, "train.steps=4", "train.rounds=2", "dataset.label_noise=0.2")
ENGINE = (
    *TINY_CLEVR,
    "dataset.scenes.train_images=2",
    "dataset.scenes.eval_images=1",
    "train.batch_size=7",
)
# Each model, objective and curriculum is in one of these at least.
RUNS = {
    "updn": (*SMALL, "curriculum=auto"),
    "lmh": (*PAPER, "model=lmh", "curriculum=infobatch", "resident_share=0", "regularizer=l1"),
    "rubi": (*PAPER, "model=rubi", "curriculum=superloss", "holdout=0.2", "select=balanced"),
    "css": (*PAPER, "model=css", "curriculum=random", "curriculum.p=0.9", "train.epochs=1"),
    "css_plus": (*PAPER, "model=css_plus", "curriculum=none", "train.epochs=1"),
    "blind": (*ALONE, "model=blind", "curriculum=length", "train.optimiser=sgd"),
    "shared": (*ALONE, "train.per_image=4", "curriculum=none", "train.epochs=1"),
    "matching": (
        *ALONE,
        "model=matching",
        "train.objective=adjusted",
        "curriculum=cl",
        "curriculum.p=0.5",
    ),
    "transformer": (*ALONE, "model=transformer", "curriculum=ecl", "train.epochs=1"),
    "paced": (*BUDGET, "curriculum=paced", "curriculum.reference_epochs=1"),
    "reducible": (*BUDGET, "curriculum=reducible", "curriculum.reference_epochs=1"),
    "bag": (*BUDGET, "model=bag", "curriculum=chosen", "judge.epochs=1", "train.dropout=false"),
    "tpcl": (*BUDGET, "curriculum=tpcl"),
    "own": (*ALONE, NET, "curriculum=answerh", "precision=fp32"),
    "engine": (*ENGINE, "curriculum=hardex", "regularizer=dropout", "deterministic=true"),
}
