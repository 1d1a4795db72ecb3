"""The wheel holds the whole package, and runs from another folder."""

import os
import shutil
import subprocess
import sys
import zipfile

from helpers import ROOT, TINY

PLACES = {"vqa_cl": "vqa_cl", "conf": "vqa_cl/conf"}


def test_the_wheel_trains_sweeps_evaluates_and_reports(tmp_path):
    def run(*command):
        site = {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | site, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    for name in PLACES:
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source")
    (wheel,) = tmp_path.glob("dist/*.whl")
    wanted = {
        f"{place}/{path.relative_to(ROOT / name).as_posix()}"
        for name, place in PLACES.items()
        for path in (ROOT / name).rglob("*")
        if path.suffix in (".py", ".yaml")
    }
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())

    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target=site", wheel)
    assert str(tmp_path) in run(sys.executable, "-c", "import vqa_cl.conf as c; print(c.__file__)")
    command = tmp_path / "site/bin/vqa-cl"
    run(command, "train", *TINY, "out=runs/one")
    run(command, "train", "-m", *TINY, "curriculum=none,cl", "out=runs")
    assert "question type" in run(command, "eval", "checkpoint=runs/one")
    assert "no curriculum" in run(command, "report", "runs")
