"""The contract between a curriculum and the training loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vqa_cl.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

Statistic = Callable[["Tensor"], "Tensor"]  # Float32 logits (samples, answers) -> (samples,)


class Scores(NamedTuple):
    """One value for each sample that was scored, in float32."""

    loss: NDArray[np.float32]
    statistic: NDArray[np.float32]  # Zeros if none was asked for.


class Scorer(Protocol):
    """How a curriculum asks for the network's current losses."""

    def __call__(
        self, statistic: Statistic | None = None, rows: NDArray[np.int64] | None = None
    ) -> Scores:
        """Run the network over the pool, or its `rows`, in eval mode and under the plain loss."""


class ReferenceSource(NamedTuple):
    """Where `Epoch.reference` comes from. By default it is each sample's loss under the judge."""

    epochs: int | None = None  # The judge's, in place of `judge.epochs`.
    column: str | None = None  # A column of the user's, in place of the judge.
    table: str | None = None  # Its file. By default the training file.
    trained: bool = False  # Whether even a pretrained judge must learn the other samples first.
    method: str | None = None  # Asks for ranks under a method of `vqa-cl select`,
    share: float = 1.0  # when that is to keep this share.


class Pool(Protocol):
    """The samples to choose from, as columns. A column that the data lacks is None."""

    @property
    def text(self) -> Any:
        """Each sample's question."""

    @property
    def program(self) -> Any:
        """Each sample's functional program, as in CLEVR."""

    @property
    def targets(self) -> Any:
        """Each sample's answers, with their scores."""

    @property
    def kind(self) -> Any:
        """Each sample's kind of question, such as yes/no or number."""

    @property
    def question_type(self) -> Any:
        """Each sample's question type, as a number."""

    def __len__(self) -> int: ...


class Answers(list[str]):
    """The answer of each column of logits. `normalise` turns a typed answer into its name."""

    def __init__(self, names: Iterable[str], normalise: Callable[[str], str]) -> None:
        super().__init__(names)
        self.normalise = normalise


@dataclass(frozen=True)
class Epoch:
    """What a curriculum is told when it plans an epoch.

    Example:
        easiest = np.argsort(epoch.score().loss)[: len(epoch.pool) // 2]
    """

    number: int  # From 1.
    last: int
    pool: Pool
    rng: np.random.Generator  # Seeded by the run's seed, the stage and `number`.
    score: Scorer
    # The last hidden features, projected to a width. None in a loop that cannot give them.
    embed: Callable[[int], NDArray[np.float32]] | None
    answers: Sequence[str]  # What the columns of logits and targets stand for.
    # Each sample's loss under a perfect prediction. None where that is 0, or unknown.
    least_loss: Callable[[], NDArray[np.float32]] | None = None
    room: int | None = None  # Under a budget of steps: how many samples this round trains on.
    reference: NDArray[np.float32] | None = None  # See `Curriculum.reference_source`.
    can_score: bool = True  # False in a user's loop that gave no `score`.


@dataclass(frozen=True)
class Plan:
    """A curriculum's choice for one epoch. Give all but `order` by keyword.

    Example:
        Plan(epoch.rng.permutation(easiest), notes={"kept": len(easiest)})
    """

    order: NDArray[np.int64]  # The samples to train on, in that order.
    notes: Mapping[str, Any] = field(default_factory=dict)  # Shown, and kept in results.json.
    why_empty: str = "the curriculum chose no sample"
    groups: NDArray[np.int64] | None = None  # Answers of one group, from 0, are not told apart.
    lr_factors: Sequence[float] = (1.0,)  # Spread evenly over the epoch, and interpolated.
    # For the report. `reasons` are masks of the samples left out; `scores` have one value for each
    # sample of the pool, and `thresholds` are where the curriculum cut them.
    reasons: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    scores: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    weights: NDArray[np.floating[Any]] | None = None  # A factor of the loss for each of `order`.


class Curriculum(ABC):
    """The base of every curriculum: it chooses the samples of each epoch.

    Example:
        class Half(Curriculum):
            def plan(self, epoch):
                return Plan(epoch.rng.permutation(len(epoch.pool))[::2])
    """

    # If it is set, `Epoch.reference` has each sample's loss under a model that never saw it.
    reference_source: ReferenceSource | None = None
    sorts = False  # True if its order is not random. A user's curriculum is taken to sort.
    sets_decay = False  # If so, its `Plan.lr_factors` take the place of the stage's decay.
    groups_answers = False  # If so, it needs a model with a fixed list of answers.
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *given: Any, **named: Any) -> Any:
        made = super().__new__(cls)
        vars(made)["_arguments"] = given, named  # A run folder records them as its settings.
        return made

    def rounds_within(self, steps: int) -> int:
        """Into how many rounds it would cut a budget of steps. Each round is an `Epoch`."""
        return 10

    def needs_rounds(self, pretrained: bool) -> bool:
        """Whether a run of a single epoch must be cut into rounds for it to have an effect.

        `pretrained` is false if the stage starts from a new network.
        """
        return False

    def begin(self, epochs: int, pretrained: bool) -> None:
        """Called first. `pretrained` is false if the stage starts from a new network."""

    def check(self, answers: Sequence[str], epochs: int) -> None:
        """Called before any training, to refuse or warn of settings that do not fit the run."""

    @abstractmethod
    def plan(self, epoch: Epoch) -> Plan:
        """Choose the samples of an epoch that is about to start."""

    def weigh(self, losses: "Tensor") -> "Tensor":
        """Weights that depend on a step's own losses, (samples,). They multiply `Plan.weights`."""
        return losses.new_ones(losses.shape)

    def observe(self, plan: Plan, losses: NDArray[np.float32]) -> None:
        """Called after the epoch with the unweighted loss of each sample in `plan.order`."""

    def state_dict(self) -> dict[str, Any]:
        """What the curriculum remembers between epochs, as plain data and tensors."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` gave."""


def paced_count(pace: float, epoch: int, samples: int) -> int:
    """`ceil(min(pace * epoch, 1) * samples)`, exactly: Eq. 2 and 4 of the ECL paper."""
    return math.ceil(min(Fraction(str(pace)) * epoch, Fraction(1)) * samples)


def shuffled(size: int, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Draw `count` of `size` samples at random. None comes twice before all have come once."""
    passes = range(max(math.ceil(count / size), 1))
    return np.concatenate([rng.permutation(size) for _ in passes])[:count]


def defines(curriculum: Curriculum, method: str) -> bool:
    """Whether the curriculum overrides one of `Curriculum`'s methods."""
    return getattr(type(curriculum), method) is not getattr(Curriculum, method)


def settings_of(curriculum: Curriculum) -> dict[str, Any]:
    """The arguments that the curriculum was made with, defaults included."""
    if type(curriculum).__init__ is object.__init__:
        return {}
    given, named = curriculum._arguments
    bound = signature(curriculum.__init__).bind_partial(*given, **named)  # type: ignore[misc]
    bound.apply_defaults()
    found: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        spread = bound.signature.parameters[name].kind is Parameter.VAR_KEYWORD
        found |= value if spread else {name: value}
    return found


def step_weights(weigh: Callable[["Tensor"], "Tensor"], losses: "Tensor") -> "Tensor":
    """Call a curriculum's `weigh`, and refuse anything but one weight for each loss.

    Another shape would broadcast, and every sample would get the mean weight.
    """
    weights = weigh(losses)
    if not (isinstance(weights, type(losses)) and weights.shape == losses.shape):
        raise UserError(
            f"A curriculum's weigh must return a tensor of shape {tuple(losses.shape)}."
        )
    return weights
