"""`vqa-cl bench`"""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from vqa_cl import console
from vqa_cl.bench.growth import growth_ratios
from vqa_cl.bench.limit import peak_rate
from vqa_cl.bench.race import entrant, race
from vqa_cl.bench.settings import GROWTH, JOBS, RACE, VLM_JOBS, BenchConfig
from vqa_cl.bench.timing import SAMPLES_PER_IMAGE, count_operations, run_job
from vqa_cl.bench.vlm import run_vlm_job
from vqa_cl.bench.workload import CLEVR_ANSWERS
from vqa_cl.cli.commands import TrainConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.cli.launch import launch
from vqa_cl.data.programs import MODULES
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.engine.network import ExecutionEngine
from vqa_cl.models.updn import UpDn
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.reporting import terminal
from vqa_cl.reporting.terminal import show_table
from vqa_cl.runtime.device import Runtime, warn_of_idle_gpu
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.run_folder import RunFolder
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.settings import TrainSettings

FORMAT = 1
FILE_NAME = "bench.json"


def work(job: Job[BenchConfig]) -> None:
    """Time the jobs, show the figures and write them to bench.json."""
    config = job.settings
    folder = RunFolder(job.out, "bench", FILE_NAME)
    runtime = Runtime.for_training(config)
    warn_of_idle_gpu(config.device)
    workspace = Workspace(StageCache(config.cache), runtime)
    student = entrant(_first_stage(config), workspace) if RACE in config.jobs else None
    jobs = {
        name: run_job(name, *_setting(name, config), config.workload, runtime, config.repeats)
        for name in config.jobs
        if name in JOBS
    }
    for name in (name for name in config.jobs if name in VLM_JOBS):
        jobs[name] = run_vlm_job(name, config.vlm, config.model.options, runtime)
    if "engine_train" in jobs:
        new_network, settings = _setting("engine_train", config)
        jobs["engine_train"]["gpu_step"] = count_operations(new_network, settings.batch_size)
    document: dict[str, Any] = {"format": FORMAT, **jobs, "runtime": runtime.describe()}
    if GROWTH in config.jobs:
        document[GROWTH] = growth_ratios(
            config.workload, config.batch_size, runtime, config.repeats
        )
    if student:
        document[RACE] = {"data": config.data or ["dataset=demo"], "seed": config.seed}
        document[RACE] |= race(student, config.official, workspace)
    peak = peak_rate(runtime.device, runtime.dtype)
    document["peak_rate"] = {runtime.precision: peak}
    folder.write_text(FILE_NAME, json.dumps(document, indent=1))
    operations = f"{peak / 1e9:,.0f} billion operations a second in {runtime.precision}"
    show_speed(jobs, f"{runtime.device_name}, whose peak is {operations}")
    show_growth(document.get(GROWTH, {}))
    if student:
        show_race(document[RACE])
    terminal.show_closing(folder.written)


def _first_stage(config: BenchConfig) -> RunSettings:
    """What `vqa-cl train` would do on the data that was named."""
    found: list[Job[TrainConfig]] = []
    fixed = "augment=none", "curriculum=none", "holdout=auto", "select=accuracy"
    launch("train", TrainConfig, found.append, [*config.data, *fixed, f"seed={config.seed}"])
    return found[0].settings


def _setting(name: str, config: BenchConfig) -> tuple[Callable[[], Network], TrainSettings]:
    model = config.model.options
    sizes = config.workload
    if name != "engine_train":
        task = ModelTask([""] * sizes.answers, [""] * sizes.words, sizes.feature_width)
        shared = SAMPLES_PER_IMAGE[name] if name == "updn_shared" else 1
        return partial(UpDn, task, **model), TrainSettings(
            batch_size=config.batch_size, per_image=shared
        )
    task = ModelTask([""] * CLEVR_ANSWERS, MODULES, sizes.grid_width, sizes.grid)
    return partial(ExecutionEngine, task, **model | {"classifier_dropout": 0}), config.engine


def show_speed(jobs: Mapping[str, Mapping[str, Any]], hardware: str) -> None:
    """Print the table of timed jobs."""
    rows = []
    for name, job in jobs.items():
        rates = [job["samples_per_second"][side] for side in ("baseline", "ours")]
        ratios = [f"{job[key]:.1f}x" if key in job else "" for key in ("speedup", "speedup_fp32")]
        shares = [
            f"{job[key]:.0%}" if key in job else ""
            for key in ("share_in_products", "share_of_limit")
        ]
        rows.append([name, *(console.number(rate) for rate in rates), *ratios, *shares])
    if rows:
        columns = ["job", "baseline/s", "ours/s", "speed-up", "in fp32", "in products", "of limit"]
        show_table(columns, rows, 1)
    console.say(f"Measured on {hardware}.")
    if "vlm_answer" in jobs:
        job = jobs["vlm_answer"]
        console.say(f"{job['same_answers']} of {job['questions']} answers equal the plain loop's.")
    if "engine_train" in jobs:
        step = jobs["engine_train"]["gpu_step"]
        counts = f"{step['operations']} operations and {step['views']} views"
        console.say(f"On a GPU, an engine step is {counts}.")


def show_growth(ratios: Mapping[str, float]) -> None:
    """Print how much longer each pass takes on ten times the data."""
    if ratios:
        rows = ([name, f"{ratio:.1f}x"] for name, ratio in ratios.items())
        show_table(["pass", "time at ten times the size"], rows, 1)


def show_race(found: Mapping[str, Any]) -> None:
    """Print when each side reached the accuracy."""
    seconds = found["seconds"]
    ours = "never"
    if found["speedup"]:
        ours = f"after {seconds['ours']:,.1f} s ({found['speedup']:.1f}x)"
    console.say(
        f"On {' '.join(found['data'])}, the baseline ends at a hold-out accuracy of "
        f"{found['accuracy']:.2f}. It first has that after {seconds['baseline']:,.1f} s, and "
        f"ours {ours}."
    )
