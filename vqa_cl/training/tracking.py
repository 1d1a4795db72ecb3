"""What a run keeps while it lasts: its progress, and its curves for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vqa_cl.errors import import_extra
from vqa_cl.storage.progress import EpochRecord


@dataclass(frozen=True)
class Tracking:
    progress: Path | None = None  # The folder of each stage's progress file.
    save_seconds: float = 600
    tensorboard: Path | None = None

    def check(self) -> None:
        if self.tensorboard:
            import_extra("tensorboard", "tensorboard", "tensorboard=true")

    @contextmanager
    def curves(self, label: str) -> Iterator[Callable[[EpochRecord], None]]:
        """A function that logs an epoch. A stage's curves replace those of an earlier try."""
        if not self.tensorboard:
            yield lambda _: None
            return
        from torch.utils.tensorboard import SummaryWriter

        def log(record: EpochRecord) -> None:
            scalars = {name: record[name] for name in ("loss", "trained_on")}
            scalars |= {f"curriculum/{name}": value for name, value in record["curriculum"].items()}
            for split, metrics in record["metrics"].items():
                scalars |= {f"{split}/{k}": v for k, v in metrics.items() if k != "questions"}
            for name, value in scalars.items():
                if isinstance(value, int | float):
                    writer.add_scalar(name, value, record["epoch"])
            writer.flush()

        with SummaryWriter(str(self.tensorboard / label), purge_step=1) as writer:
            yield log
