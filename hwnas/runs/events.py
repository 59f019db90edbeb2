"""The journal's schema: one typed record for each kind of line. They hold plain data only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from hwnas import __version__
from hwnas.architecture import Architecture
from hwnas.trials.course import Course

FORMAT = 4
PLAIN_FORMAT = 2
"""A journal keeps it until it has an event that it lacks, so that earlier releases can read it."""


@dataclass(frozen=True)
class Chosen:
    """What was settled from the data as a run began.

    Attributes:
        hold_out: Whether validation is halved.
        unseen: A digest of the validation images that the search never saw.
        augmentation: The value of each key that was null.
        teachers: By its digest, whether a teacher helps.
        score: What a trial's `accuracy` holds.
    """

    hold_out: bool = False
    unseen: str | None = None
    augmentation: Mapping[str, float] = field(default_factory=dict)
    teachers: Mapping[str, bool] = field(default_factory=dict)
    score: Literal["accuracy", "likelihood"] = "accuracy"


@dataclass(frozen=True)
class Header:
    """The first line: what holds for the whole run."""

    knobs: Sequence[str]
    costs: Sequence[str]
    limits: Mapping[str, float]
    delta: float | None  # None with no filter
    tau: float | None  # None where the warm-up sets it
    warmup: int
    audit_rate: float
    seed: int
    features: int  # the length of a candidate's encoding
    settings: Mapping[str, Any] = field(default_factory=dict)  # for people and reports
    identity: Mapping[str, Any] | None = None  # for resumes. Format 1 has none
    data: str = ""  # a digest of the images or the table
    delta_is_coverage: bool = True  # Recall's delta limits something else
    hwnas: str = __version__  # the release that began the run,
    format: int = PLAIN_FORMAT  # and its format
    choices: Mapping[str, Any] = field(default_factory=dict)  # the fields of `chosen`
    rungs: Mapping[str, Any] = field(default_factory=dict)  # the fields of `course`
    stop_audit_rate: float = 0.0
    suits_scouting: bool = False  # as its first budget had it

    @property
    def course(self) -> Course:
        return Course(**self.rungs)

    @property
    def chosen(self) -> Chosen:
        return Chosen(**self.choices)

    @property
    def coverage_target(self) -> float | None:
        return round(1 - self.delta, 9) if self.delta and self.delta_is_coverage else None


@dataclass(frozen=True)
class Upgrade:
    """The lines from here on have a later format."""

    format: int
    identity: Mapping[str, Any]


@dataclass(frozen=True)
class Proposal:
    number: int
    knobs: Mapping[str, str | int | float | bool]
    costs: Mapping[str, float]
    status: Literal["pending", "pruned", "infeasible"]
    description: str
    architecture: Mapping[str, Any] | None
    depth: int
    complete: bool
    bound: float | None
    prediction: float | None
    scale: float | None
    tau: float | None
    probability: float
    audited: bool
    fed: Sequence[int]  # the results that the filter and the proposer got just before it
    features: Sequence[tuple[int, float]]  # its encoding's entries that are not zero
    scout: bool = False  # it ends at its first rung


@dataclass(frozen=True)
class Result:
    number: int
    status: Literal["evaluated", "failed"]
    accuracy: float | None
    reward: float | None
    failure: str | None
    seconds: float
    trained: bool
    cached: bool


@dataclass(frozen=True)
class Rung:
    """A score on the way. `seconds`, `trained` and `cached` are of the work since the last."""

    number: int
    step: float
    accuracy: float
    reward: float
    seconds: float = 0.0
    trained: bool = False
    cached: bool = False


@dataclass(frozen=True)
class Ruling:
    """Whether a trial goes on after its last rung. One that is stopped gets no result."""

    number: int
    step: float
    stop: bool = False
    audited: bool = False  # it goes on only because it is audited
    tau: float | None = None
    bound: float | None = None
    shortfall: float | None = None
    estimate: float | None = None
    estimated_reward: float | None = None
    fed: Sequence[int] = ()  # as in a proposal


@dataclass(frozen=True)
class Clock:
    """The time that the run has used, where it has a limit on that."""

    seconds: float


@dataclass(frozen=True)
class Plan:
    """What a round of `build` settled as it began. Times are those of the run's clock.

    Attributes:
        choices: The fields of `chosen`, for its full training.
        hurried: Some of those were left untried, for lack of time.
        recipe: A digest of the `train` keys.
        knobs: The choice without a search, where the space has one.
        start: The model that its weights start from, as a path in the run's folder. Those
            count as `inherited_epochs` of training.
        search_until: None where it does not search. `reason` says why, or why it does.
        step_seconds: A training step of that choice, at `batch_size`.
        finishing_seconds: From the end of the training to the end of the round.
    """

    seconds: float
    teacher: str | None
    choices: Mapping[str, Any]
    hurried: bool
    recipe: str
    knobs: Mapping[str, str | int | float | bool] | None
    start: str | None
    inherited_epochs: float
    search_until: float | None
    reason: str
    batch_size: int
    step_seconds: float
    finishing_seconds: float

    @property
    def chosen(self) -> Chosen:
        return Chosen(**self.choices)


@dataclass(frozen=True)
class Stint:
    """A stretch of a round's full training, from the epoch `begin` to `end`. It is on the schedule
    of `epochs`, which the next one may revise, and is the last if it ends there.

    Attributes:
        epoch_steps: Steps an epoch, which on large data are fewer than a pass over it.
        epoch_seconds: What one is expected to take.
        finishing_seconds: As in the plan, for these trials.
    """

    seconds: float
    trials: Sequence[int]
    begin: int
    end: int
    epochs: int
    epoch_steps: int
    epoch_seconds: float
    finishing_seconds: float

    @property
    def is_last(self) -> bool:
        return self.end == self.epochs


@dataclass(frozen=True)
class Built:
    """The end of a round, by which the run was `allowed` so many seconds."""

    seconds: float
    allowed: float


Event = Header | Upgrade | Proposal | Result | Rung | Ruling | Clock | Plan | Stint | Built
_KINDS: dict[str, type[Event]] = {
    "start": Header, "upgrade": Upgrade, "proposal": Proposal, "result": Result,
    "rung": Rung, "ruling": Ruling, "clock": Clock,
    "plan": Plan, "stint": Stint, "built": Built,
}  # fmt: skip
_NAMES = {kind: name for name, kind in _KINDS.items()}


def format_for(event: Event) -> int:
    if isinstance(event, Proposal):
        stored = event.architecture
        is_new = event.scout or (stored and Architecture.from_data(stored).is_extended)
        return 4 if is_new else PLAIN_FORMAT
    if isinstance(event, Plan | Stint | Built):
        return 4
    return 3 if isinstance(event, Rung | Ruling | Clock) else PLAIN_FORMAT


def as_line(event: Event) -> dict[str, Any]:
    return {"event": _NAMES[type(event)], **vars(event)}


def from_line(line: Mapping[str, Any]) -> Event:
    kind = _KINDS[line["event"]]
    return kind(**{f.name: line[f.name] for f in fields(kind) if f.name in line})
