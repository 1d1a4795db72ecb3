"""`vqa-cl bench`"""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from vqa_cl import console
from vqa_cl.bench.growth import growth_ratios
from vqa_cl.bench.settings import (
    GROWTH,
    JOBS,
    VLM_JOBS,
    BenchConfig,
)
from vqa_cl.bench.timing import count_operations, run_job
from vqa_cl.bench.vlm import run_vlm_job
from vqa_cl.bench.workload import CLEVR_ANSWERS
from vqa_cl.cli.launch import Job
from vqa_cl.data.programs import MODULES
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.engine.network import ExecutionEngine
from vqa_cl.models.updn import UpDn
from vqa_cl.reporting import terminal
from vqa_cl.reporting.terminal import show_table
from vqa_cl.runtime.device import Runtime, warn_of_idle_gpu
from vqa_cl.storage.run_folder import RunFolder
from vqa_cl.training.settings import TrainSettings

FORMAT = 1
FILE_NAME = "bench.json"


def work(job: Job[BenchConfig]) -> None:
    config, folder = job.settings, RunFolder(job.out, "bench", FILE_NAME)
    runtime = Runtime.choose(config.device, config.precision)
    warn_of_idle_gpu(config.device)
    jobs = {
        name: run_job(name, *_setting(name, config), config.workload, runtime, config.repeats)
        for name in config.jobs
        if name in JOBS
    }
    for name in (name for name in config.jobs if name in VLM_JOBS):
        jobs[name] = run_vlm_job(name, config.vlm, vars(config.model), runtime)
    if engine := jobs.get("engine_train"):
        new_network, settings = _setting("engine_train", config)
        engine["gpu_step"] = count_operations(new_network, settings.batch_size)
    document: dict[str, Any] = {"format": FORMAT, **jobs, "runtime": runtime.describe()}
    if GROWTH in config.jobs:
        document[GROWTH] = growth_ratios(
            config.workload, config.batch_size, runtime, config.repeats
        )
    folder.write_text(FILE_NAME, json.dumps(document, indent=1))
    show_speed(jobs, f"{runtime.device_name}, {runtime.precision}")
    show_growth(document.get(GROWTH, {}))
    terminal.show_closing(folder.written)


def _setting(name: str, config: BenchConfig) -> tuple[Callable[[], Network], TrainSettings]:
    model, sizes = vars(config.model), config.workload
    if name != "engine_train":
        task = ModelTask([""] * sizes.answers, [""] * sizes.words, sizes.feature_width)
        return partial(UpDn, task, **model), TrainSettings(batch_size=config.batch_size)
    task = ModelTask([""] * CLEVR_ANSWERS, MODULES, sizes.grid_width, sizes.grid)
    return partial(ExecutionEngine, task, **model | {"classifier_dropout": 0}), config.engine


def show_speed(jobs: Mapping[str, Mapping[str, Any]], hardware: str) -> None:
    rows = []
    for name, job in jobs.items():
        rates = [job["samples_per_second"][side] for side in ("baseline", "ours")]
        ratios = [f"{job[key]:.1f}x" if key in job else "" for key in ("speedup", "speedup_fp32")]
        rows.append([name, *(f"{rate:,.{2 * (rate < 10)}f}" for rate in rates), *ratios])
    if rows:
        show_table(["job", "baseline, samples/s", "ours", "speed-up", "in float32"], rows, 1)
    console.say(f"Measured on {hardware}.")
    if job := jobs.get("vlm_answer", {}):
        console.say("{same_answers} of {questions} answers equal the plain loop's.".format(**job))
    if step := jobs.get("engine_train", {}).get("gpu_step"):
        console.say(
            "On a GPU, an engine step is {operations} operations and {views} views.".format(**step)
        )


def show_growth(ratios: Mapping[str, float]) -> None:
    if ratios:
        rows = ([name, f"{ratio:.1f}x"] for name, ratio in ratios.items())
        show_table(["pass", "time at ten times the size"], rows, 1)
