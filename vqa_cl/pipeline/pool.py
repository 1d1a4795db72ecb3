"""Where the samples of fine-tuning come from."""

from functools import partial

from vqa_cl.augment.base import OwnAugmentation, PoolSource
from vqa_cl.augment.kddaug.labelling import KDDAug
from vqa_cl.augment.kddaug.search import PairSearch
from vqa_cl.augment.official import OfficialAugmentation
from vqa_cl.augment.settings import AugmentSettings
from vqa_cl.formats.official_settings import OfficialSettings
from vqa_cl.pipeline.setup import Setup
from vqa_cl.pipeline.teachers import make_teacher
from vqa_cl.storage.workspace import Workspace


def pool_source(
    augment: AugmentSettings, official: OfficialSettings, setup: Setup, workspace: Workspace
) -> PoolSource | None:
    """None under `augment=none`. KDDAug finds its pairs now, and its teacher when it labels."""
    data = setup.material.data
    vocabulary = setup.material.vocabulary
    seed = setup.train.seed
    if augment.method == "none":
        return None
    if isinstance(augment.method, dict):
        return OwnAugmentation(augment.method, data.train, vocabulary, seed, workspace)
    if augment.method == "official":
        return OfficialAugmentation(augment, official, data, vocabulary, workspace)

    search = PairSearch(augment, data, vocabulary, seed, workspace)
    given = setup.given.teachers
    teacher = partial(
        make_teacher, augment.teacher, given, setup.teachers, setup.material, workspace
    )
    learnt_from = [seen for member in given for seen in member.seen] or [data.seen]
    seen = [one._replace(role="teacher") for one in learnt_from]
    return KDDAug(search, teacher, seen, setup.teacher_judge)
