"""The papers' own figures, for runs of the same method on the same data set."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from vqa_cl.reporting.finished import HM, NONE
from vqa_cl.reporting.groups import Group

VQA_SETS = {"vqacp_v2": "test", "vqa_v2": "val"}


def published(group: Group, split: str, *, before: bool = False) -> float | None:
    """`split` may be HM. `before` asks for the figure before fine-tuning."""
    setup, dataset, tables = group.setup, group.setup["dataset"], _tables()
    if not group.first.is_as_in_the_papers or (before and setup["augment"] == NONE):
        return None
    if dataset in VQA_SETS and split in (VQA_SETS[dataset], HM):
        row = tables["ecl"].get(setup["model"], {}).get(_ecl_row(group, before))
        return row and row[[*VQA_SETS, HM].index(HM if split == HM else dataset)]
    if (dataset, split, setup["model"]) == ("clevr", "val", "execution_engine"):
        row = tables["low_data"].get(group.name, {}).get(setup["regularizer"], ())
        return dict(zip(tables["shares"], row, strict=False)).get(setup["dataset.share"])
    return None


def _ecl_row(group: Group, before: bool) -> str | None:
    setup, name, pace = group.setup, group.name, _tables()["pace"]
    if setup["dataset.share"] != 1 or setup["regularizer"] != NONE:
        return None
    if before or setup["augment"] == NONE:
        return "baseline" if before or name == NONE else None
    keys = ("curriculum.p", "curriculum.q") if name == "ecl" else ("curriculum.p",)
    return name if all(group.curriculum.get(key, pace) == pace for key in keys) else None


@cache
def _tables() -> dict[str, Any]:
    return yaml.safe_load((files("vqa_cl.conf") / "published.yaml").read_text(encoding="utf-8"))
