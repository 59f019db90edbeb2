"""The journal's schema: one typed record for each kind of line. They hold plain data only.

`tools/write_reference.py` turns their docstrings into docs/journal.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from hwnas.trials.course import Course
from hwnas.version import __version__

FORMAT = 5


@dataclass(frozen=True)
class Chosen:
    """What was settled from the data as a run began.

    Attributes:
        hold_out: Whether validation is halved.
        unseen: A digest of the validation examples that the search never saw.
        augmentation: The value of each key that was null.
        teachers: By its digest, whether a teacher helps.
        score: What a trial's `accuracy` holds.
        probes: The score of a linear probe on each pretrained source, resolution and cut.
    """

    hold_out: bool = False
    unseen: str | None = None
    augmentation: Mapping[str, float] = field(default_factory=dict)
    teachers: Mapping[str, bool] = field(default_factory=dict)
    score: str = "accuracy"
    probes: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Header:
    """The first line: what holds for the whole run.

    Attributes:
        knobs: The names of the space's knobs.
        costs: The names of the costs.
        limits: The upper limit on each cost that has one.
        delta: The filter's delta. Null with no filter.
        tau: The gate's threshold. Null if the warm-up sets it.
        warmup: The evaluations before anything is pruned.
        audit_rate: The gate's probability of an audit.
        seed: The search's seed.
        features: The length of a candidate's encoding.
        settings: The config, for people and reports.
        identity: The values that must match for the run to resume.
        data: A digest of the examples or the table.
        delta_is_coverage: False where `delta` limits the good candidates lost, as in `Recall`.
        hwnas: The release that began the run.
        format: The journal's format when the run began.
        choices: What was decided from the data: `hold_out`, `unseen`, `augmentation`, `teachers`,
            `score` and `probes`.
        rungs: Where an evaluation can pause: `pauses`, `length`, `apart` and `contents`.
        stop_audit_rate: The stopper's probability of an audit.
        suits_scouting: Whether the run's first budget allowed scouting.
        time_range: The shortest and longest time to expect on the device, as multiples of
            `latency_ms`. Null if the target gives none.
    """

    knobs: Sequence[str]
    costs: Sequence[str]
    limits: Mapping[str, float]
    delta: float | None
    tau: float | None
    warmup: int
    audit_rate: float
    seed: int
    features: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    identity: Mapping[str, Any] = field(default_factory=dict)
    data: str = ""
    delta_is_coverage: bool = True
    hwnas: str = __version__
    format: int = FORMAT
    choices: Mapping[str, Any] = field(default_factory=dict)
    rungs: Mapping[str, Any] = field(default_factory=dict)
    stop_audit_rate: float = 0.0
    suits_scouting: bool = False
    time_range: Sequence[float] | None = None

    @property
    def course(self) -> Course:
        return Course(**self.rungs)

    @property
    def chosen(self) -> Chosen:
        return Chosen(**self.choices)

    @property
    def coverage_target(self) -> float | None:
        return round(1 - self.delta, 9) if self.delta and self.delta_is_coverage else None

    @property
    def loss_target(self) -> float | None:
        return None if self.delta_is_coverage else self.delta


@dataclass(frozen=True)
class Upgrade:
    """The lines from here on have a later format.

    Attributes:
        format: The new format.
        identity: Replaces the identity in the first line.
    """

    format: int
    identity: Mapping[str, Any]


@dataclass(frozen=True)
class Proposal:
    """A new trial, and the gate's verdict on it.

    Attributes:
        number: The trial's number, counted from 0.
        knobs: The value of each knob.
        costs: The value of each cost.
        status: The verdict. A `pending` trial will be evaluated.
        description: The candidate as text.
        architecture: Its `input`, `classes`, `blocks` and any `front_end`. Null for no network.
        depth: The candidate's group, for `Mondrian`.
        complete: False for a partial network.
        bound: The filter's upper bound on its reward. Null during the warm-up.
        prediction: The reward that the filter expects.
        scale: The width that the filter gave it.
        tau: The threshold at that moment.
        probability: The chance that it had of being evaluated.
        audited: Whether it is evaluated although its bound is below `tau`.
        fed: The trials whose results reached the filter and the proposer just before this proposal.
        features: The nonzero entries of its encoding, each with its index.
        scout: Whether it trains only to its first rung.
        probed: Whether its score comes from a linear probe. The gate and the proposer do not see
            such scores.
    """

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
    fed: Sequence[int]
    features: Sequence[tuple[int, float]]
    scout: bool = False
    probed: bool = False


@dataclass(frozen=True)
class Result:
    """The end of an evaluation.

    Attributes:
        number: The trial's number.
        status: How it ended.
        accuracy: Its score, from 0 to 1. Null after a failure.
        reward: The objective's value for it.
        failure: Why it failed, or null.
        seconds: The time that it took, including its rungs.
        trained: Whether a training really ran for it.
        cached: Whether it reused a training.
        interval: The 95% interval of its score. Null where hwnas did not score it on examples.
        speculation: The `speculation` line whose work it used, counted from 0.
    """

    number: int
    status: Literal["evaluated", "failed"]
    accuracy: float | None
    reward: float | None
    failure: str | None
    seconds: float
    trained: bool
    cached: bool
    interval: Sequence[float] | None = None
    speculation: int | None = None


@dataclass(frozen=True)
class Rung:
    """The score of a training that has paused at a rung.

    Attributes:
        number: The trial's number.
        step: The epoch, or the step that was reported.
        accuracy: The score at that step.
        reward: The objective's value for that score.
        seconds: The time since the previous rung.
        trained: Whether a training really ran in that time.
        cached: Whether that training was reused.
        speculation: The `speculation` line whose work it used, counted from 0.
    """

    number: int
    step: float
    accuracy: float
    reward: float
    seconds: float = 0.0
    trained: bool = False
    cached: bool = False
    speculation: int | None = None


@dataclass(frozen=True)
class Speculation:
    """An evaluation that ran ahead of the search. It is wasted unless a result or rung names it.

    Attributes:
        number: The trial that it was expected to become.
        knobs: The value of each knob.
        step: The rung that it trained to. Null is the end.
        accuracy: Its score. Null after a failure, or if the search ended first.
        failure: Why it failed, or null.
        seconds: The time that it took.
        trained: Whether a training really ran for it.
        interval: The 95% interval of its score, or null.
    """

    number: int
    knobs: Mapping[str, str | int | float | bool]
    step: int | None
    accuracy: float | None = None
    failure: str | None = None
    seconds: float = 0.0
    trained: bool = False
    interval: Sequence[float] | None = None


@dataclass(frozen=True)
class Ruling:
    """The stopper's decision after a trial's latest rung. A stopped trial gets no `result` line.

    Attributes:
        number: The trial's number.
        step: The rung's step.
        stop: Whether the trial ends here.
        audited: Whether it continues only because it is audited.
        tau: The reward that would make it good.
        bound: The stopper's upper bound on its final reward.
        shortfall: How far its prediction lies below `tau`, in predicted standard deviations.
        estimate: The final accuracy that its curve predicts.
        estimated_reward: The reward for that accuracy.
        fed: The trials whose results reached the filter and the proposer just before this ruling.
    """

    number: int
    step: float
    stop: bool = False
    audited: bool = False
    tau: float | None = None
    bound: float | None = None
    shortfall: float | None = None
    estimate: float | None = None
    estimated_reward: float | None = None
    fed: Sequence[int] = ()


@dataclass(frozen=True)
class Clock:
    """The time that the run has used, if it has a time limit.

    Attributes:
        seconds: The total over all the commands that worked on the run.
    """

    seconds: float


@dataclass(frozen=True)
class Plan:
    """What `build` decided at the start of a round. A round is one search, training and export.

    Attributes:
        seconds: The time that the run has used.
        allowed: The `--time` that it planned for, in seconds.
        teacher: The round's teacher, or null.
        choices: What was decided from the data for the full training, with the keys of the first
            line's.
        hurried: Whether time ran out before every choice was tested.
        recipe: A digest of the `train` keys.
        knobs: The network to train if there is no search, where the space offers one.
        start: The model that its weights start from, as a path in the run's folder.
        inherited_epochs: The epochs of training that those weights count as.
        search_until: The value of `seconds` at which the search ends. Null if there is no search.
        reason: Why the round searches, or why it does not.
        batch_size: The batch size of the full training.
        step_seconds: The time of one training step of that network.
        finishing_seconds: The time from the end of the training to the end of the round.
        eases_rate: Whether inherited weights lower the learning rate as well as the weight decay.
        keeps_choice: Whether the standard design is trained, whichever network from scratch the
            search favours.
        pace: The time of a step and of the export, each as a constant and a factor on a network's
            work.
    """

    seconds: float
    allowed: float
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
    eases_rate: bool = False
    keeps_choice: bool = False
    pace: Sequence[float] = ()

    @property
    def chosen(self) -> Chosen:
        return Chosen(**self.choices)

    @property
    def proven(self) -> Chosen:
        """What a later round or run may take over."""
        return replace(self.chosen, augmentation={}) if self.hurried else self.chosen


@dataclass(frozen=True)
class TrainingSegment:
    """A stretch of a round's full training, after which its schedule is corrected.

    Attributes:
        seconds: The time that the run has used.
        trials: The trials that it trains.
        begin: The epoch at which it begins.
        end: The epoch that it stops at. The last segment has `epochs` here.
        epochs: The length of the schedule, which the next segment may revise.
        epoch_steps: The steps in an epoch. On large data they cover only part of it.
        epoch_seconds: The expected time of an epoch.
        finishing_seconds: The expected time from the end of the training to the end of the round.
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
    """The end of a round of `build`.

    Attributes:
        seconds: The time that the run has used.
        allowed: The `--time` that the round filled, in seconds. 0 where its training failed.
    """

    seconds: float
    allowed: float


Event = (
    Header | Upgrade | Proposal | Result | Rung | Speculation | Ruling | Clock
    | Plan | TrainingSegment | Built
)  # fmt: skip
KINDS: dict[str, type[Event]] = {
    "start": Header, "upgrade": Upgrade, "proposal": Proposal, "result": Result,
    "rung": Rung, "speculation": Speculation, "ruling": Ruling, "clock": Clock,
    "plan": Plan, "segment": TrainingSegment, "built": Built,
}  # fmt: skip
_NAMES = {kind: name for name, kind in KINDS.items()}


def as_line(event: Event) -> dict[str, Any]:
    return {"event": _NAMES[type(event)], **vars(event)}


def from_line(line: Mapping[str, Any]) -> Event:
    kind = KINDS[line["event"]]
    return kind(**{f.name: line[f.name] for f in fields(kind) if f.name in line})
