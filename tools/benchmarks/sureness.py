"""How "not sure" holds, in simulation or for trained runs.

    tools/bench sureness [RUN...]

Without a run, it calibrates made-up models whose true risk is known. They are wrong on 0% to 10% of
all examples, in five ways that errors can depend on the margin. Each case is calibrated 200 times,
and the promise may fail in 10% of those.

With runs, it measures the guarantee, blank frames and foreign pictures. The run's held-out and test
images stand for all that a device will see. Each of 200 calibrations draws as many from them as the
run had, and is judged on them all.
"""

import numpy as np

from hwnas.conformal.selective import bounded_threshold
from hwnas.data.dataset import Examples
from hwnas.pipeline.deliverable import FORMS, Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.threshold import Threshold
from hwnas.tasks.classify.answers import margins

from .common import data_file, parser_for, print_table
from .testbeds.sureness_simulation import SHAPES, simulate

CALIBRATIONS = 200
COUNTS, ERRORS = (20, 27, 30, 60, 100, 200), (0, 0.02, 0.05, 0.1)


def simulated(count: int, error: float) -> list[object]:
    rng = np.random.default_rng([count, round(100 * error)])
    runs = [[simulate(shape, error, count, rng) for _ in range(CALIBRATIONS)] for shape in SHAPES]
    answered = np.array([[one.answered for one in shape] for shape in runs])
    stated = [one.threshold.error for shape in runs for one in shape]
    broken = np.array([[one.error > one.threshold.error for one in shape] for shape in runs])
    shares = answered.mean(), answered.min(), np.median(stated)
    failures = broken.mean(), broken.mean(axis=1).max()
    return [count, f"{error:.0%}", *map("{:.0%}".format, shares), *map("{:.1%}".format, failures)]


def measured(folder: str) -> list[object]:
    run = Deliverable.of(FinishedRun(folder))
    model, threshold, rng = run.model, Threshold.from_data(run.promise), np.random.default_rng(0)
    splits = run.dataset.validation, run.data.test_split
    logits = np.concatenate([model.raw_logits(split) for split in splits])
    leads, wrong = margins(logits), logits.argmax(1) != np.concatenate([s.labels for s in splits])
    risk, broken, answered = (1 - threshold.confidence) / FORMS, 0, []
    for _ in range(CALIBRATIONS):
        some = rng.integers(len(leads), size=threshold.examples)
        # With no floor, so that nothing but the test holds the error down.
        least, bound = bounded_threshold(leads[some], wrong[some], 1, threshold.wanted_error, risk)
        answered.append(np.mean(leads >= least))
        broken += wrong[leads >= least].mean() > max(bound, threshold.wanted_error)

    def unsure(images: np.ndarray) -> str:
        found = margins(model.raw_logits(Examples.of(images, np.zeros(len(images)))))
        return f"{np.mean(found < threshold.margin):.0%}"

    greys = np.arange(0, 256, 5, dtype=np.uint8)[:, None].repeat(3, 1)
    colours = np.concatenate([greys, rng.integers(256, size=(200, 3), dtype=np.uint8)])
    flat = colours[:, None, None] * np.ones((8, 8, 1), np.uint8)
    foreign = np.load(data_file("images/cifar10_subset.npz"))["x_test"]
    sure = leads[-len(splits[1]) :] >= threshold.margin
    mistaken = f"{wrong[-len(sure) :][sure].mean():.1%}" if sure.any() else ""
    return [
        folder, f"{broken} of {CALIBRATIONS}", f"{np.mean(answered):.0%}", f"{sure.mean():.0%}",
        mistaken, unsure(flat), unsure(foreign),
    ]  # fmt: skip


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("runs", nargs="*")
    if runs := parser.parse_args().runs:
        header = ["Run", "Broken", "Mean answered", "Own: answered", "Own: wrong"]
        print_table([*header, "Flat frames unsure", "CIFAR-10 unsure"], [*map(measured, runs)])
    else:
        header = ["Examples", "Errors", "Mean answered", "Least answered", "Median promise"]
        rows = [simulated(count, error) for count in COUNTS for error in ERRORS]
        print_table([*header, "Promise fails", "In the worst shape"], rows)


if __name__ == "__main__":
    main()
