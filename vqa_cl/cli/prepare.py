"""`vqa-cl prepare`: read a data set into the cache, without training."""

from vqa_cl import console
from vqa_cl.cli.commands import PrepareConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.prepare.dataset import prepare
from vqa_cl.runtime.device import Runtime, warn_of_idle_gpu
from vqa_cl.storage.cache import StageCache


def work(job: Job[PrepareConfig]) -> None:
    """Prepare the data set, and say which features it has."""
    config = job.settings
    device = Runtime.choose(config.device, config.precision).device
    warn_of_idle_gpu(config.device)
    data = prepare(config.dataset, StageCache(config.cache), device)
    store = data.train.store
    if store:
        labels = "with" if data.labels.names else "without"
        regions = f"{'up to ' if store.ragged else ''}{store.max_regions} regions"
        console.say(f"Features: {regions} of width {store.width}, {labels} detector labels")
    else:
        console.say("No features: enough for model=blind augment=none curriculum=none")
    console.say(f"{'Already prepared' if data.cached else 'Prepared'} in {config.cache}")
