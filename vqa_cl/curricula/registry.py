"""The curricula that come with vqa-cl, under the names of their files in conf/curriculum."""

from vqa_cl.curricula.answerh import AnswerHierarchy
from vqa_cl.curricula.base import Curriculum
from vqa_cl.curricula.chosen import Chosen
from vqa_cl.curricula.ecl import CL, ECL
from vqa_cl.curricula.hardex import HardExamples
from vqa_cl.curricula.infobatch import InfoBatch
from vqa_cl.curricula.length import Length
from vqa_cl.curricula.none import Everything
from vqa_cl.curricula.paced import Paced
from vqa_cl.curricula.random import RandomSubset
from vqa_cl.curricula.reducible import Reducible
from vqa_cl.curricula.superloss import SuperLoss
from vqa_cl.curricula.tpcl import TPCL

CURRICULA: dict[str, type[Curriculum]] = {
    "none": Everything,
    "random": RandomSubset,
    "ecl": ECL,
    "cl": CL,
    "length": Length,
    "answerh": AnswerHierarchy,
    "hardex": HardExamples,
    "infobatch": InfoBatch,
    "superloss": SuperLoss,
    "paced": Paced,
    "chosen": Chosen,
    "reducible": Reducible,
    "tpcl": TPCL,
}
