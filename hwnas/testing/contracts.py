"""What each kind of part must do for the loop, for a resume and for the reports."""

import copy
import math
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import cast

import numpy as np

from hwnas.architecture import Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.conformal import Filter, Query, Recall
from hwnas.objectives import Accuracy, Objective
from hwnas.proposers import Proposer, Random
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import Storage
from hwnas.search.budget import Budget
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.spaces import Edge, Grid, LeNet, NetworkSpace, Space
from hwnas.support.seeding import derive_seed
from hwnas.targets import Analytical, Target
from hwnas.trials.trial import Choices, Costs, Outcome, Trial, Value

TASK = TaskShape(Shape(32, 32, 3), 10)


def check_space(space: Space, task: TaskShape = TASK) -> None:
    """Checks a space's tree, features and networks. `task` is the data for a `NetworkSpace`."""
    space, rng = copy.deepcopy(space), np.random.default_rng(0)
    if space.builds_networks:
        space = cast(NetworkSpace, space).for_task(task, resizable=True)
    declared = {knob.name: knob.values for knob in space.knobs}
    expect(len(declared) == len(space.knobs), "two of `knobs` have one name")
    first = _walked(space, declared, rng)
    for leaf in [first, *(_walked(space, declared, rng) for _ in range(30))]:
        for other in (space.sample(rng), space.mutate(leaf, rng)):
            expect(_is_member(space, other), f"`sample` or `mutate` gave {other}, outside the tree")
        features = space.features(leaf)
        expect(features.shape == space.features(first).shape, "`features` vary in length")
        expect(np.isfinite(features).all(), f"the `features` of {leaf} are not all finite")
        _check_costs(space.costs(leaf), space.costs(first), space.costs(leaf))
        if space.builds_networks:
            built, again = (cast(NetworkSpace, space).architecture(leaf, task) for _ in range(2))
            expect(built == again, f"`architecture` gave two networks for {leaf}")
            expect(built.task.classes == task.classes, "`architecture` changed the task's classes")
            expect(built.task.head == task.head, "`architecture` changed the task's head")
            expect(built.blocks and lower(built), f"the network of {leaf} has no block")
    _check_search(_problem(space, task), Random(), Recall(), 30)


def check_filter(filter: Filter) -> None:
    """Checks a filter's bounds and updates on made-up rewards, and that a search with it
    resumes."""
    rng, count = np.random.default_rng(0), max(filter.min_warmup, 40)
    features = rng.integers(2, size=(count + 30, 8)).astype(float)
    rewards = 0.4 + features[:, :3] @ [0.2, 0.1, 0.05] + rng.normal(0, 0.02, len(features))
    queries = [Query(x, (1 + x.sum(),), group=int(x[0])) for x in features]

    def bounds(used: Filter, peek: bool) -> Iterator[float]:
        used.calibrate(queries[:count], rewards[:count], seed=1)
        for index in range(count, len(queries)):
            batch = used.bounds([*queries[:3], queries[index]], 0.55) if peek else None
            bound = used.bound(queries[index], 0.55)
            expect(not math.isnan(bound.value + bound.prediction), "a bound is not a number")
            same = batch is None or np.isclose(batch[-1].value, bound.value)
            expect(same, "a bound depends on what else is asked, or on being asked before")
            yield bound.value
            if index % 3:
                used.update(bound, rewards[index])
            else:
                used.skip(bound)

    plain = [*bounds(used := copy.deepcopy(filter), peek=False)]
    peeked = [*bounds(copy.deepcopy(filter), peek=True)]
    expect(np.allclose(plain, peeked), "`compute_bounds` changes state, or is not seeded")
    expect(np.allclose(plain, [*bounds(used, False)]), "`on_calibrate` does not start afresh")
    _check_search(_problem(_grid()), Random(), filter, count + 30, Gate(warmup=count))


def check_proposer(proposer: Proposer, space: Space | None = None) -> None:
    """Checks a proposer in a `space` that it supports. None is four knobs with one cost."""
    _check_search(_problem(space or _grid()), proposer, Recall(), 50)


def check_target(target: Target) -> None:
    """Checks a target's costs on sample architectures."""
    rng, first = np.random.default_rng(0), None
    for space in (LeNet(), Edge().for_task(TASK, resizable=True)) * 2:
        architecture = space.architecture(space.sample(rng), TASK)
        costs = target.costs(architecture)
        _check_costs(costs, first := first or costs, target.costs(architecture))
        expect(target.estimate(architecture).keys() == costs.keys(), "`estimate` has other names")
        expect(target.limits.keys() <= costs.keys(), "`limits` names a cost that `costs` lacks")


def check_objective(objective: Objective, costs: Costs | None = None) -> None:
    """Checks an objective on typical `costs`. None is 1 for each of its `cost_names`."""
    costs = costs or dict.fromkeys(objective.cost_names, 1.0)
    expect({*objective.cost_names} <= costs.keys(), "the given costs lack one of `cost_names`")
    try:
        penalty, again = objective.penalty(costs), objective.penalty(costs)
        rewards = [objective.reward(accuracy, costs) for accuracy in (0.1, 0.5, 0.9)]
    except KeyError as error:
        raise AssertionError(f"it reads the cost {error}: list that in `cost_names`") from error
    expect(all(map(_is_finite, [penalty, *rewards])), "a penalty or reward is no finite number")
    expect(penalty == again, "`penalty` differs from one call to the next")
    expect(all(a <= b for a, b in pairwise(rewards)), "`reward` falls as accuracy rises")


def _check_search(
    problem: Problem, proposer: Proposer, filter: Filter, count: int, gate: Gate | None = None
) -> None:
    """A search that is stopped twice and resumed must equal an unbroken one."""

    def search(folder: Path, proposals: int) -> list[Trial]:
        parts = copy.deepcopy(proposer), copy.deepcopy(filter), gate or Gate()
        with closing(Loop(problem, *parts, 0, Budget(proposals), Storage(folder))) as loop:
            for trial in iter(loop.ask, None):
                expect(_is_member(problem.space, trial.knobs), f"{trial.knobs} is not in the space")
                loop.tell(trial.number, _made_up(trial.knobs))
        return loop.trials

    with tempfile.TemporaryDirectory() as name:
        whole = search(Path(name, "whole"), count)
        expect(whole, "nothing was proposed")
        *_, resumed = (search(Path(name, "cut"), n) for n in (7, count - 11, count))
    expect(
        [(t.knobs, t.status) for t in resumed] == [(t.knobs, t.status) for t in whole],
        "a resumed search went another way: state must follow from the calls that a resume "
        "replays, and randomness from the generator or seed that is given",
    )


def _made_up(knobs: Choices) -> Outcome:
    """A repeatable outcome for these knobs. Some are failures, which every part must survive."""
    if derive_seed(*knobs.items()) % 13 == 0:
        return Outcome(failure="made up")
    return Outcome(float(np.mean([derive_seed(*item) / 2**32 for item in knobs.items()])))


def _grid() -> Grid:
    return Grid(dict.fromkeys("abcd", range(4)), lambda k: {"size": sum(map(float, k.values()))})


def _problem(space: Space, task: TaskShape = TASK) -> Problem:
    return Problem(space, Accuracy(), None, Analytical(), task)


def _walked(
    space: Space, declared: dict[str, tuple[Value, ...]], rng: np.random.Generator
) -> Choices:
    prefix: dict[str, Value] = {}
    while knob := space.next_knob(prefix):
        is_declared = knob.values and {*knob.values} <= {*declared.get(knob.name, ())}
        expect(is_declared, f"`next_knob` offers {knob}, which is empty or not among `knobs`")
        expect(knob.name not in prefix, f"`next_knob` offers {knob.name} twice on one path")
        prefix[knob.name] = knob.values[rng.integers(len(knob.values))]
    return prefix


def _is_member(space: Space, knobs: Choices) -> bool:
    prefix: dict[str, Value] = {}
    for name, value in knobs.items():
        knob = space.next_knob(prefix)
        if knob is None or name != knob.name or value not in knob.values:
            return False
        prefix[name] = value
    return space.is_buildable(prefix)


def _check_costs(costs: Costs, other: Costs, again: Costs) -> None:
    expect(costs.keys() == other.keys(), "`costs` must always have the same names")
    expect(all(map(_is_finite, costs.values())), f"`costs` must be finite numbers: {costs}")
    expect(costs == again, "`costs` differ from one call to the next")


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def expect(condition: object, broken: str) -> None:
    if not condition:
        raise AssertionError(broken)
