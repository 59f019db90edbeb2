"""Made-up learning curves over the tests' grid."""

import itertools
import math

from tests.helpers import KNOBS, landscape, size

STEPS, EPOCHS = (1, 2, 4), 10


def score(knobs, epoch):
    wobble = math.sin(7 * epoch + sum(31 * i * int(v) for i, v in enumerate(knobs.values(), 1)))
    return round(landscape(knobs) - (0.2 + 0.02 * wobble) * (1 / epoch - 1 / EPOCHS), 6)


def write_curves(path):
    lines = ["a,b,c,d,accuracy,size_kb," + ",".join(f"accuracy_{n}epochs" for n in STEPS)]
    for values in itertools.product(*KNOBS.values()):
        knobs = dict(zip(KNOBS, values, strict=True))
        cells = [
            *values,
            landscape(knobs),
            size(knobs)["size_kb"],
            *(score(knobs, n) for n in STEPS),
        ]
        lines.append(",".join(map(str, cells)))
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def train(search, trial, curve=score):
    for epoch in range(1, EPOCHS + 1):
        if search.report(trial, epoch, value := curve(trial.knobs, epoch)):
            break
    search.tell(trial, value)


def history(trials):
    return [(t.knobs, t.status, t.curve, t.accuracy, t.estimate, t.stop_audited) for t in trials]
