"""Tasks and intervals for benchmarks that repeat the whole of calibrating and then testing.

The guarantee is an average over calibration sets, so an interval must vary those too.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..common import half_width, parser_for
from . import blocksworld, tsp
from .forest_judge import JudgedProblem

CALIBRATION, HELD_OUT = 2, 3  # streams of tasks, apart from those that train the forests
COVERAGES = (0.95, 0.9)


def task(
    domain: str, out: str, stream: int, replicate: int, index: int
) -> tuple[JudgedProblem, int]:
    """A problem, and the seed for its scores."""
    rng = np.random.default_rng([50, stream, replicate, index])
    if domain == "blocksworld":
        problem = blocksworld.draw(rng, blocksworld.trained_forest())
    else:
        tours = Path(out) / "tours"
        problem = tsp.Tour(*tsp.instance(rng, tours), tsp.trained_forest(tours))
    return problem, int(rng.integers(2**32))


def estimate(statistic: Callable[..., float], *samples: np.ndarray, form: str = ".1f") -> str:
    """In percent, with the jackknife's 95% t interval. A sample's first axis is the replicate."""
    count, whole = len(samples[0]), statistic(*samples)
    without = [statistic(*(np.delete(s, i, axis=0) for s in samples)) for i in range(count)]
    width = (count - 1) * half_width(without)
    return f"{100 * whole:{form}} ± {100 * width:.1f}".replace("-", "\N{MINUS SIGN}")


def parser(description: str) -> argparse.ArgumentParser:
    made = parser_for(description)
    made.add_argument(
        "--replicates", type=int, default=10, help="each has its own margin and tasks"
    )
    made.add_argument("--calibration", type=int, default=60, help="tasks with a protected frontier")
    made.add_argument("--tests", type=int, default=30, help="held-out tasks in a replicate")
    made.add_argument("--workers", type=int, default=2)
    made.add_argument("--out", default="runs/bench_frontier")
    return made
