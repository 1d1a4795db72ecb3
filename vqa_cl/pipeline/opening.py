"""Opening any checkpoint: ours, or a `model.pth` of the KDDAug and CSS repositories."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.readers import official
from vqa_cl.datasets.readers.official import OfficialSettings
from vqa_cl.errors import UserError
from vqa_cl.models.updn.official import EMBEDDING, import_updn
from vqa_cl.plugins import TARGET, Plugin
from vqa_cl.storage.checkpoint import FILE_NAME, Checkpoint, read_plain

WRAPPER = "module."  # DataParallel puts it before each weight's name.


def open_checkpoint(
    source: Path, settings: OfficialSettings, named: Plugin | None = None
) -> Checkpoint:
    """From a file, or from the folder of a run."""
    return _from_document(*_read(source), settings, named)


def open_teacher(source: Path, settings: OfficialSettings, named: Sequence[Plugin]) -> Checkpoint:
    """A network of the user's opens if its class is among those that the settings have `named`."""
    document, path = _read(source)
    try:
        target = document["network"]["network"][TARGET]
    except (KeyError, TypeError, IndexError):  # One of our own networks.
        return _from_document(document, path, settings, None)
    if not any(plugin.get(TARGET) == target for plugin in named):
        raise UserError(
            f"{path} holds a {target}, and a file alone never makes vqa-cl import code. If you "
            f"trust that class, add augment.teacher.network._target_={target}."
        )
    return _from_document(document, path, settings, {TARGET: target})


def _read(source: Path) -> tuple[Any, Path]:
    paths = (source, source / FILE_NAME, source / official.FILE_NAME)
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise UserError(
            f"There is no checkpoint at {source}. Name the {FILE_NAME} that `vqa-cl train` wrote, "
            f"an official {official.FILE_NAME}, or the folder of either."
        )
    return read_plain(path), path


def _from_document(
    document: Any, path: Path, settings: OfficialSettings, named: Plugin | None
) -> Checkpoint:
    if isinstance(document, dict) and WRAPPER + EMBEDDING in document:
        document = {str(name).removeprefix(WRAPPER): value for name, value in document.items()}
    if not (isinstance(document, dict) and EMBEDDING in document):
        return Checkpoint.from_document(document, path, named)
    words = official.read_words(settings.side_file("dictionary", path))
    vocabulary = Vocabulary(words, official.read_answers(settings.side_file("answers", path)))
    network, lmh = import_updn(document, vocabulary, path)
    return Checkpoint(network, vocabulary, objective=lmh, seen=[settings.training_set("model")])
