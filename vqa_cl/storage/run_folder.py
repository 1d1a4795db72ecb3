"""The folder that a command writes its results into."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from vqa_cl.errors import UserError
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.evaluation.results import Results
from vqa_cl.storage.writing import whole_file

RESULTS_FILE, BY_IMAGE_FILE = "results.json", "by_image.json"
BY_IMAGE_FORMAT = 1


class RunFolder:
    """Checked when made, and created only at the first write, so a refused run leaves nothing."""

    def __init__(self, path: Path, final_file: str | None = RESULTS_FILE) -> None:
        """A folder that holds `final_file` is refused."""
        self.path = path
        self.written: list[Path] = []
        if final_file:
            self.require_unfinished(final_file)
        self.existing = next(above for above in (path, *path.absolute().parents) if above.exists())
        if not (self.existing.is_dir() and os.access(self.existing, os.W_OK)):
            raise UserError(
                f"Cannot write to out={path}: {self.existing} is not a writable folder."
            )

    def require_unfinished(self, final_file: str = RESULTS_FILE) -> None:
        if (self.path / final_file).exists():
            raise UserError(
                f"out={self.path} already holds a finished run ({final_file}). "
                "Name another folder, or delete that one."
            )

    def write(self, name: str, save: Callable[[Path], object]) -> None:
        """The file appears under its name only once it is whole."""
        with whole_file(self.path / name) as partial:
            save(partial)
        self.written.append(self.path / name)

    def write_text(self, name: str, text: str) -> None:
        self.write(name, lambda path: path.write_text(text, encoding="utf-8"))

    def write_results(self, results: Results, origin: Mapping[str, object]) -> None:
        """`origin` says what was asked for. `results.json` comes last, to mark the end."""
        for split, predictions in results.predictions.items():
            self.write_text(f"predictions/{split}.json", predictions.to_json())
        if results.epochs:
            before = _by_image(results.predictions_before)
            document = {"splits": _by_image(results.predictions), "before_finetune": before}
            document["last_epoch"] = _by_image(results.predictions_last)
            self.write_text(BY_IMAGE_FILE, json.dumps({"format": BY_IMAGE_FORMAT, **document}))
        self.write_text(RESULTS_FILE, json.dumps({**results.to_document(), **origin}, indent=1))


def _by_image(splits: Mapping[str, Predictions]) -> dict[str, object]:
    scored = {name: split.accuracy for name, split in splits.items() if split.accuracy}
    return {name: found.by_image.round(6).tolist() for name, found in scored.items()}
