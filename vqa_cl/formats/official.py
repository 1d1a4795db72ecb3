"""Files of the KDDAug and CSS repositories: vocabularies, weights and augmented samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import console
from vqa_cl.data.columns import Column
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.targets import Targets
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.files import reading
from vqa_cl.formats.official_settings import _SIDE_FILES
from vqa_cl.formats.pickles import Array, Condense, load_pickle
from vqa_cl.models.base import ModelTask
from vqa_cl.models.updn import UpDn

OFFICIAL_MODEL = "model.pth"
LEAST_AGREEMENT = 0.05
EMBEDDING = "w_emb.emb.weight"
_NETWORK_NAMES = {
    "w_emb.emb": "encoder.embedding",
    "q_emb.rnn": "encoder.gru",
    "v_att.v_proj.main.0": "attention_regions",
    "v_att.q_proj.main.0": "attention_question",
    "v_att.linear": "attention_logit",
    "q_net.main.0": "joint_question",
    "v_net.main.0": "joint_image",
    "classifier.main.0": "classifier.hidden",
    "classifier.main.3": "classifier.output",
}
_PART_NAMES = {"weight_v": "direction", "weight_g": "gain"}
_LMH_NAMES = {
    "debias_loss_fn.smooth_param": "smoothing",
    "debias_loss_fn.bias_lin.weight": "gate.weight",
    "debias_loss_fn.bias_lin.bias": "gate.bias",
}


class OfficialPool(NamedTuple):
    """The augmented samples of a pickle that KDDAug's official code wrote."""

    image: Column
    question: Column
    kind: Column
    targets: Targets  # Over the answers of trainval_label2ans.pkl.
    mass_dropped: float


def read_words(path: Path) -> list[str]:
    """Read the words of an official dictionary.pkl."""
    stored = _load(path)
    words = stored[1] if isinstance(stored, list | tuple) and len(stored) == 2 else None
    return _strings(words, path, _SIDE_FILES["dictionary"])


def read_answers(path: Path) -> list[str]:
    """Read the answers of an official trainval_label2ans.pkl."""
    return _strings(_load(path), path, _SIDE_FILES["answers"])


def read_pool(path: Path, answers: Sequence[str], top_k: int | None) -> OfficialPool:
    """Read an official file of augmented samples.

    Only the `top_k` largest of each sample's targets are ever held in memory.
    """
    keep = min(top_k or len(answers), len(answers))
    masses = np.zeros(2)
    with console.progress(f"Reading {path.name}", path.stat().st_size / 1e6, "MB") as advance:

        def largest(dense: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
            if dense.shape != (len(answers),):
                raise ValueError(
                    f"its targets have shape {dense.shape}, and {_SIDE_FILES['answers']} has "
                    f"{len(answers):,} answers; use the one that it was made with"
                )
            if not (dense.min() >= 0 and dense.max() <= 1.001):
                raise ValueError("its targets are not all from 0 to 1")
            top = np.argpartition(dense, -keep)[-keep:].astype(np.int32)
            masses[:] += dense.sum(dtype=np.float64), dense[top].sum(dtype=np.float64)
            advance(dense.nbytes / 1e6)
            return top, dense[top].astype(np.float32)

        entries = _load(path, largest)
    if not (isinstance(entries, list) and entries and all(map(_is_sample, entries))):
        raise UserError(
            f"{path} is not a list of samples with img_id, question and logits. Expected a file "
            "such as cpv2_all_aug_dataset.pkl, from merge.py or filter.py of the KDDAug repository."
        )
    kept, scores = (np.stack([entry["logits"].value[at] for entry in entries]) for at in (0, 1))
    _require_order(entries, kept[np.arange(len(kept)), scores.argmax(axis=1)], answers, path)
    return OfficialPool(
        image=Column.of(image_key(str(entry["img_id"])) for entry in entries),
        question=Column.of(entry["question"] for entry in entries),
        kind=Column.of(str(entry.get("q_id")).partition("_aug_")[0] for entry in entries),
        targets=Targets(kept, scores),
        mass_dropped=max(float(1 - masses[1] / masses[0]), 0.0) if masses[0] else 0.0,
    )


def _require_order(
    entries: list[dict[str, Any]], best: NDArray[np.int32], answers: Sequence[str], path: Path
) -> None:
    """Refuse a list of answers in another order than the pool was made with.

    Under the right list, the top target is often the initial answer. Yes/no pairs have none.
    """
    agree = []
    for entry, top in zip(entries, best, strict=True):
        named = entry.get("answer_text")
        if isinstance(named, list) and named and not str(entry.get("q_id")).startswith("yesno"):
            agree.append(answers[top] in named)
    if agree and np.mean(agree) < LEAST_AGREEMENT:
        raise UserError(
            f"In {path}, the top target is the sample's own answer_text in only {sum(agree):,} of "
            f"{len(agree):,} cases, so {_SIDE_FILES['answers']} lists the answers in another "
            "order. Set official.answers to the one that it was made with."
        )


def _is_sample(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and "img_id" in entry
        and isinstance(entry.get("question"), str)
        and isinstance(entry.get("logits"), Array)
    )


def _load(path: Path, condense: Condense = np.asarray) -> Any:
    try:
        with reading(path), path.open("rb", 2**20) as file:
            return load_pickle(file, condense)
    except ValueError as error:
        raise UserError(f"Cannot read {path}: {error}.") from error


def _strings(found: object, path: Path, expected: str) -> list[str]:
    if not (isinstance(found, list) and found and all(isinstance(text, str) for text in found)):
        raise UserError(f"{path} is not laid out as {expected} is.")
    return found


def import_updn(
    state: Mapping[str, Tensor], vocabulary: Vocabulary, path: Path
) -> tuple[UpDn, dict[str, Tensor]]:
    """Build UpDn from official weights. Also returns those of its LMH branch, if it has one."""
    words = vocabulary.words
    answers = vocabulary.answers
    try:
        weights, lmh = rename_weights(state)
        rows, word_dim = weights["encoder.embedding.weight"].shape
        hidden, width = weights["attention_regions.direction"].shape
        outputs = len(weights["classifier.output.bias"])
        if (rows - 1, outputs) != (len(words), len(answers)):
            raise UserError(
                f"{path} has {rows - 1:,} words and {outputs:,} answers, but its two vocabulary "
                f"files have {len(words):,} and {len(answers):,}. Use those it was trained with."
            )
        network = UpDn(ModelTask(answers, words, width), word_dim=word_dim, hidden=hidden)
        network.load_state_dict(weights)
    except (KeyError, RuntimeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not the UpDn of KDDAug or CSS: {error}") from error
    return network.eval(), lmh


def rename_weights(state: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """UpDn's weights and LMH's, under our names. Other training-only branches are left out."""
    network = {}
    for name, tensor in state.items():
        layer, _, part = name.rpartition(".")
        if layer in _NETWORK_NAMES:
            weight = tensor.reshape(()) if part == "weight_g" else tensor
            network[f"{_NETWORK_NAMES[layer]}.{_PART_NAMES.get(part, part)}"] = weight
    return network, {ours: state[name] for name, ours in _LMH_NAMES.items() if name in state}
