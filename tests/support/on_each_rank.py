"""For torchrun: each training of FOLDER/commands.json in a folder of its own, then users' loops."""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

from shared_loops import on_two_processes

from vqa_cl.cli import main


def train_in(folder, settings):
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    shown = folder / f"stdout{os.environ['RANK']}"
    with shown.open("w", encoding="utf-8") as file, redirect_stdout(file):
        status = main(["train", *settings, "device=cpu"])
    if status:
        sys.exit(f"The run {folder.name} ended with status {status}.")


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for name, settings in json.loads((root / "commands.json").read_text()).items():
        train_in(root / name, settings)
    on_two_processes(root / "loops")
