"""The `augment` stage of `augment=official`: a pool that the KDDAug repository made."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from vqa_cl import console
from vqa_cl.augment.settings import AugmentSettings
from vqa_cl.augment.stored import LEAST_TOP_K, describe_kinds, load_targets, save_targets
from vqa_cl.data.columns import Column
from vqa_cl.data.image_keys import locate_images
from vqa_cl.data.samples import Samples
from vqa_cl.data.text import derive_question_type
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.formats import official
from vqa_cl.formats.official_settings import OfficialSettings
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.workspace import Workspace

VERSION = 2
_KINDS = {"yesno": "yes/no", "paraphrasing": "paraphrase"}


class OfficialAugmentation:
    """Reads a pool that the KDDAug repository made, without pairs on the hold-out's images."""

    def __init__(
        self,
        settings: AugmentSettings,
        sides: OfficialSettings,
        data: Prepared,
        vocabulary: Vocabulary,
        workspace: Workspace,
    ) -> None:
        path = settings.file
        train = data.train
        if path is None or not path.is_file():
            raise UserError(
                "augment=official needs augment.file, a pickle such as cpv2_all_aug_dataset.pkl "
                f"from merge.py or filter.py of github.com/ItemZheng/KDDAug; {path} is not one."
            )
        # The file is read only once, so its targets cannot be measured first.
        top_k = LEAST_TOP_K if settings.top_k == "auto" else settings.top_k
        answers_file = sides.side_file("answers", path)
        self.seen = [sides.of_teacher().training_set("teacher")]

        def build(folder: Path) -> None:
            answers = official.read_answers(answers_file)
            pool = official.read_pool(path, answers, top_k)
            counts = zip(pool.kind.names, np.bincount(pool.kind.codes).tolist(), strict=True)
            summary = {
                "pool": len(pool.image.codes),
                "kinds": {_KINDS.get(kind, kind): count for kind, count in counts},
                "mass_dropped": pool.mass_dropped,
            }
            save_targets(folder, pool.targets, (answers, vocabulary.answers), summary)
            np.savez(
                folder / "codes.npz",
                image=pool.image.codes,
                question=pool.question.codes,
                kind=pool.kind.codes,
            )
            names = json.dumps([pool.image.names, pool.question.names])
            (folder / "names.json").write_text(names, encoding="utf-8")

        inputs = {
            "version": VERSION,
            "files": workspace.cache.fingerprint([path, answers_file]),
            "answers": vocabulary.answers_key,
            "top_k": top_k,
        }
        folder = workspace.entry("augment", "official", inputs, build).path
        targets, self.summary = load_targets(folder)
        images, texts = json.loads((folder / "names.json").read_bytes())
        with np.load(folder / "codes.npz") as codes:
            image = codes["image"].astype(np.int64)
            question = codes["question"]
            kind = Column(codes["kind"], list(self.summary["kinds"]))
        if data.holdout:  # The file was made from the whole training set.
            stems = {name.rpartition("/")[2] for name in data.holdout.questions.image.names}
            rows = np.flatnonzero(np.array([name not in stems for name in images])[image])
            if not len(rows):
                raise UserError(f"Every pair of {path} is about an image of the hold-out.")
            console.say(f"{len(image) - len(rows):,} pairs on the hold-out's images are left out")
            kept = Column(image.astype(np.int32), images).select(rows)
            image = kept.codes.astype(np.int64)
            images = kept.names
            question = question[rows]
            targets = targets[rows]
            kind = kind.select(rows)
            self.summary |= {"pool": len(rows), "kinds": dict(Counter(kind[:].tolist()))}
        if train.store:
            image = locate_images(images, train.store.keys, f"the features, for {path}")[image]
        elif train.pictures:
            held = train.questions.image.names
            image = train.rows[locate_images(images, held, f"the training set, for {path}")][image]
        types = Column.of(map(derive_question_type, texts))
        self._pool = Samples(
            image,
            question,
            types.codes[question],
            targets,
            vocabulary.tokenise(texts),
            train.store,
            text=Column(question, texts),
            kind=kind,
            pixels=train.pixels,
            type_names=types.names,
            asking=vocabulary.asking(train.questions),
        )
        console.say(f"{path.name}: {len(image):,} pairs ({describe_kinds(self.summary['kinds'])})")

    def pool(self, student: Checkpoint) -> Samples:
        return self._pool
