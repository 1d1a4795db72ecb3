"""What keeps programs that were written against an earlier release working."""

import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# The forwarding table: a module's old place below `vqa_cl`, and the modules that now hold it.
MOVED = {
    "augment.clip": "augment.kddaug.clip",
    "augment.detections": "augment.kddaug.detections",
    "augment.originals": "augment.kddaug.originals",
    "augment.pairs": "augment.kddaug.pairs",
    "augment.paraphrases": "augment.kddaug.paraphrases",
    "augment.pretrained": "hub",
    "augment.rules": "augment.kddaug.rules",
    "augment.targets": "augment.teachers.two_branch",
    "augment.unlabelled": "augment.kddaug.unlabelled",
    "bench.jobs": "bench.timing",
    "commands.train_job": "commands.finishing",
    "commands.trained": "commands.saved_model",
    "data.answer_tree": "curricula.answer_tree",
    "data.executor": "datasets.synthetic.executor",
    "data.images": "data.image_keys",
    "data.scenes": "datasets.synthetic.scenes",
    "data.subsets": "datasets.splits",
    "data.world": "datasets.synthetic.world",
    "models.schedule": "models.engine.schedule",
    "models.shared_convolutions": "models.engine.shared_convolutions",
    "output": "storage reporting",
    "output.attention": "reporting.attention",
    "output.run_folder": "storage.run_folder",
    "output.run_record": "storage.run_record",
    "output.terminal": "reporting.terminal",
    "pipeline.checkpoints": "pipeline.opening",
    "pipeline.demo": "datasets.synthetic.export",
    "pipeline.features": "datasets.conversion",
    "pipeline.kddaug": "augment.kddaug.labelling",
    "pipeline.official_pool": "augment.official.pool",
    "pipeline.pairing": "augment.kddaug.search",
    "pipeline.plugins": "plugins training.stage",
    "pipeline.pool": "augment.stored",
    "pipeline.predict": "pipeline.answering",
    "pipeline.prepare": "datasets.prepare datasets.sources",
    "pipeline.pretrain": "training.pretrain",
    "pipeline.tracking": "training.tracking",
    "pipeline.words": "datasets.word_vectors",
    "readers": "datasets.readers",
    "readers.answer_tree": "curricula.answer_tree",
    "readers.clevr": "datasets.readers.clevr",
    "readers.clevr_iep": "datasets.readers.clevr_iep",
    "readers.easy_vqa": "datasets.readers.easy_vqa",
    "readers.feature_files": "datasets.readers.feature_files",
    "readers.files": "datasets.readers.values files",
    "readers.glove": "datasets.readers.glove",
    "readers.label_names": "datasets.readers.label_names",
    "readers.layouts": "datasets.readers.layouts",
    "readers.official": "datasets.readers.official models.updn.official",
    "readers.pickles": "datasets.readers.pickles",
    "readers.pictures": "datasets.readers.pictures",
    "readers.region_arrays": "datasets.readers.region_arrays",
    "readers.region_tsv": "datasets.readers.region_tsv",
    "readers.regions": "datasets.readers.regions",
    "readers.vqa_json": "datasets.readers.vqa_json",
    "reporting.runs": "reporting.finished",
    "training.cache": "storage.cache files",
    "training.checkpoint": "storage.checkpoint",
    "training.manifest": "storage.manifest",
    "training.progress": "storage.progress",
    "training.trainer": "training.steps",
    "training.writing": "storage.writing",
}


class Forwarder:
    """Python's import system asks it for every module that it cannot find."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, below = name.partition(".")
        if package != "vqa_cl" or below not in MOVED:
            return None
        return ModuleSpec(name, self, is_package="." not in below)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        places = MOVED[module.__name__.partition(".")[2]].split()
        homes = [import_module(f"vqa_cl.{place}") for place in places]
        if hasattr(module, "__path__"):
            return
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
            return
        for home in homes:
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("__")})


@dataclass(frozen=True)
class Architecture:
    """A network's sizes in one record, as format 1 stores them and as objectives read them.

    A size that the network does not have is 0.
    """

    network: str
    words: int
    answers: int
    feature_width: int
    word_dim: int = 0
    hidden: int = 0
    attention_dropout: float = 0
    classifier_dropout: float = 0
    grid: int = 0
    module_dim: int = 0
    projection_dim: int = 0
