import os
import resource

import pytest
from helpers import TINY, TINY_PAPER, TINY_WHOLE, TINY_WORLD, assert_same_run

TEACHERS = {"teacher", "teacher2"}
STAGES = {"prepare", "pair", "train", *TEACHERS, "augment"}


def test_each_setting_redoes_exactly_the_stages_that_depend_on_it(cli):
    base = (*TINY_WHOLE, "precision=fp32")
    assert cli("train", *base).cached() == set()
    for override, redone in {
        "curriculum.p=0.3": set(),
        "curriculum=random": set(),
        "finetune.lr=0.1": set(),
        "model=blind": {"train"},
        "train.lr=0.02": {"train"},  # The teachers have a rate of their own.
        "augment.top_k=2": {"augment"},
        "augment.max_pairs=500": {"pair", "augment"},
        "augment.teacher.epochs=1": {*TEACHERS, "augment"},
        "precision=bf16": {"train", *TEACHERS, "augment"},
        "dataset.min_answer_count=5": STAGES - {"prepare"},
        "seed=1": STAGES - {"prepare"},
        "dataset.world.seed=1": STAGES,
    }.items():
        assert STAGES - cli("train", *base, override).cached() == redone, override


def test_the_papers_teacher_is_cached_as_an_lmh_student_is(cli):
    stages = STAGES - {"teacher2"}
    assert cli("train", *TINY_PAPER).cached() == set()
    for override, redone in {
        "model=lmh": set(),
        "augment.teacher.objective.entropy_penalty=0.1": {"teacher", "augment"},
        "train.lr=0.02": {"train", "teacher", "augment"},
    }.items():
        assert stages - cli("train", *TINY_PAPER, override).cached() == redone, override


def flip_a_bit(path):
    stat, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: os.truncate(path, 3), os.remove])
@pytest.mark.usefixtures("warm")
def test_damaged_entries_of_every_stage_are_rebuilt(cli, tmp_path, tiny_run, damage):
    for entry in tmp_path.glob("cache/*/*/inputs.json"):
        files = (path for path in entry.parent.iterdir() if path.suffix != ".json")
        damage(max(files, key=lambda path: path.stat().st_size))
    again = cli("train", *TINY)
    assert (again.cached(), "is damaged, and is made again" in again.stderr) == (set(), True)
    assert_same_run(tiny_run.out, again.out)


@pytest.mark.parametrize("before", [(), ("prepare", *TINY_WORLD), ("train", *TINY)])
def test_a_full_disk_names_the_file_and_spoils_nothing(cli, tmp_path, tiny_run, before):
    assert not before or cli(*before).status == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        failed = cli("train", *TINY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failed.status, f"Cannot write {tmp_path}" in failed.stderr) == (2, True)
    assert not list(tmp_path.rglob("*.partial"))
    assert cli("train", *TINY, out=failed.out).status == 0
    assert_same_run(failed.out, tiny_run.out)


@pytest.mark.usefixtures("warm")
def test_the_cache_shows_its_size_and_clears_only_what_is_its_own(cli, tmp_path):
    for folder in ("mine", "train/mine"):
        (tmp_path / "cache" / folder).mkdir()
        (tmp_path / "cache" / folder / "notes").write_text("")
    size = sum(path.stat().st_size for path in tmp_path.glob("cache/*/*/*"))
    assert f"holds {size / 1e6:.1f} MB" in cli("cache").stdout
    assert cli("cache", "clear=augmnt").refused("Did you mean augment?")
    assert "augment" not in cli("cache", "clear=augment").stdout.partition("/")[0]
    assert cli("train", *TINY).cached() == STAGES - {"augment"}
    assert "holds 0 bytes" in cli("cache", "clear=all").stdout
    assert len(list(tmp_path.rglob("notes"))) == 2
