"""Every built-in part passes the suite that users get, and the suite catches what it claims to."""

import pkgutil
import random
from importlib import import_module

import numpy as np
import pytest

from hwnas import Objective, conformal, proposers, spaces, targets, testing
from hwnas.config.lightning_cli import GROUPS, PARTS
from hwnas.config.parse_errors import class_names
from hwnas.objectives import Accuracy, HardwareReward
from hwnas.spaces import Grid, Knob, Space, Table
from tests.helpers import KNOBS, size

PACKAGES = {
    "sure": "training", "task": "tasks",
    "space": "spaces", "target": "targets", "objective": "objectives", "proposer": "proposers",
    "filter": "conformal", "executor": "executors", "data": "data", "model": "training",
    "loss": "training", "gate": None, "proxy": "training", "augmentation": "data",
    "train": "training", "wandb": "tracking", "stopper": "stoppers",
}  # fmt: skip


def built_in(key):
    package = import_module(f"hwnas.{PACKAGES[key]}")
    return [getattr(package, name) for name in class_names(PARTS[key][0], within="hwnas.")]


@pytest.mark.parametrize("key", [*PARTS, *GROUPS])
def test_every_part_that_a_config_can_name_comes_from_its_package(key):
    package = import_module(".".join(filter(None, ["hwnas", PACKAGES[key]])))
    names = {kind.__name__ for kind in ([GROUPS[key]] if key in GROUPS else built_in(key))}
    assert names
    assert names <= {*package.__all__}


@pytest.mark.parametrize("kind", built_in("space"))
def test_the_spaces(kind, table_csv):
    testing.check_space(kind(*{Table: [table_csv], Grid: [KNOBS, size]}.get(kind, [])))


@pytest.mark.parametrize("kind", built_in("filter"))
def test_the_filters(kind):
    testing.check_filter(kind())


@pytest.mark.parametrize("kind", built_in("proposer"))
def test_the_proposers(kind):
    testing.check_proposer(kind(simulations=10) if kind is proposers.MCTS else kind())


@pytest.mark.parametrize("target", [targets.Analytical(), targets.Board()])
def test_the_targets(target):
    testing.check_target(target)


@pytest.mark.parametrize("objective", [Accuracy(), HardwareReward()])
def test_the_objectives(objective):
    testing.check_objective(objective)


class Undeclared(Space):
    knobs = (Knob("a", (1, 2)),)

    def next_knob(self, prefix):
        return None if prefix else Knob("a", (1, 2, 3))


class Unseeded(proposers.Proposer):
    def ask(self, rng):
        return self.space.sample(np.random.default_rng())


class CountsInAsk(proposers.Proposer):
    count = 0

    def ask(self, rng):
        self.count += 1
        return self.space.complete({"a": self.count % 4}, rng)


class OutOfOrder(proposers.Proposer):
    def ask(self, rng):
        return dict(reversed(self.space.sample(rng).items()))


class Drifting(conformal.Filter):
    level = 0.5

    def compute_bounds(self, queries, tau):
        self.level += 0.01
        return np.full(len(queries), self.level), np.zeros(len(queries)), 1.0


class Jittery(targets.Target):
    def costs(self, architecture):
        return {"latency_ms": random.random()}


class Secretive(Objective):
    def penalty(self, costs):
        return costs["size_kb"]


@pytest.mark.parametrize(
    ("check", "part", "cause"),
    [
        ("space", Undeclared(), "not among `knobs`"),
        ("space", spaces.Grid(KNOBS, lambda knobs: {str(knobs["a"]): 1}), "same names"),
        ("proposer", Unseeded(), "resumed search went another way"),
        ("proposer", CountsInAsk(), "resumed search went another way"),
        ("proposer", OutOfOrder(), "not in the space"),
        ("filter", Drifting(), "being asked before"),
        ("target", Jittery(), "differ from one call to the next"),
        ("objective", Secretive(), "list that in `cost_names`"),
    ],
)
def test_a_broken_part_is_caught(check, part, cause):
    with pytest.raises(AssertionError, match=cause):
        pkgutil.resolve_name(f"hwnas.testing:check_{check}")(part)
