"""Which shape to train when the time is fixed: the measurements behind `build`'s prior.

    tools/bench starts run SET --work WORK
    tools/bench starts table

A cell trains one member of a family for about so many seconds of one core, with the teacher and
`deploy`'s recipe, and adds its score to results/starts.jsonl. TrashNet and the words are scored on
validation, and the words have no teacher. WORK/words is as for `signals`, and
WORK/cifar100/train must hold CIFAR-100's class folders.
"""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from lightning import Callback

from hwnas.architecture.graph import macs
from hwnas.config.resolved import Config
from hwnas.config.settings import Settings
from hwnas.pipeline.preparing import Preparation
from hwnas.runs.events import Chosen
from hwnas.spaces import Edge, signal
from hwnas.spaces.families import COMPACT_FAMILIES, FAMILIES, LONG_FAMILY
from hwnas.tasks import Classify
from hwnas.training.data import steps_an_epoch
from hwnas.training.recipe import new_network
from hwnas.training.trainers import isolated

from .common import RESULTS_FOLDER, parser_for, print_table, store_cell, stored_cells
from .signals import SPEAKER
from .testbeds.photo_sets import prepared

RESULTS = RESULTS_FOLDER / "starts.jsonl"
NAMES = "one residual", "plain", "residual", "separable", "inverted", "separable end"
NAMED = dict(zip(NAMES, (*FAMILIES, *COMPACT_FAMILIES, LONG_FAMILY), strict=True))
NAMED |= dict(zip(("planes, then rows", "rows", "planes"), signal.FAMILIES, strict=True))
WORD_CELLS = [
    ("planes, then rows", 1.0),
    ("rows", 1.0),
    ("planes", 2.0),
    ("planes, then rows", 0.64),
]
WORD_CELLS += [("rows", 1.6), ("planes, then rows", 1.6)]
FIRST, BATCH_SIZE = "one residual", 64
ENDS = FIRST, "separable end"
CELLS = {  # seconds, family, resolution, scale
    "other": [
        *((100, FIRST, 32, scale) for scale in (0.5, 1.0, 1.6)),
        *((100, family, 32, 1.0) for family in NAMES[1:-1]),
        *((400, FIRST, 32, scale) for scale in (1.0, 1.6)),
        *((450, family, 32, 1.6) for family in ENDS),
        *((60, family, 32, 0.5) for family in ENDS),
    ],
    "words": [(100, family, 0, scale) for family, scale in WORD_CELLS],
    "trashnet": [
        *((100, FIRST, 64, scale) for scale in (0.5, 1.0, 1.6)),
        *((100, FIRST, resolution, 1.0) for resolution in (32, 96)),
        *((100, family, 64, 1.0) for family in ("separable", "inverted")),
        *((400, FIRST, 64, scale) for scale in (1.0, 1.6)),
        *((450, family, 64, 1.25) for family in ENDS),
        *((60, family, 64, 0.5) for family in ENDS),
    ],
}


def run_cells(name: str, work: Path) -> None:
    if name != "words":
        prepared(name, work)
    keys = {"data": "ImageFolder", "data.path": work / name, "cache_dir": work / "cache"}
    config = Config("deploy", keys | {"teacher": "facebook/dinov2-small"})
    if name == "words":
        config = Config(
            "deploy", {"data": "SoundFolder", "data.path": work / name, "data.group": SPEAKER}
        )
    data = config.build("data")
    ready = Preparation(Settings.of(config), data, Chosen()).for_training()
    dataset = ready.dataset
    if name == "other":  # no benchmark scores on this set, so its larger split may choose
        dataset = replace(dataset, validation=data.test_split)
    widths = range(8, 321, 8)
    space = Edge(None, widths, widths=[widths] * 4, pyramid=True)
    if front_ends := dataset.kind.front_ends:
        space = space.for_front_ends(Classify().shape(dataset), front_ends)
    else:
        space = space.for_task(Classify().shape(dataset), True)
    for seconds, family, resolution, scale in CELLS[name]:
        cell = {"set": name, "seconds": seconds, "family": family}
        cell |= {"resolution": resolution, "scale": scale}
        if not any(cell.items() <= other.items() for other in stored_cells(RESULTS)):
            knobs = space._member(NAMED[family], resolution, scale)
            result = trained(
                ready.recipe, dataset, space.architecture(knobs, Classify().shape(dataset)), seconds
            )
            store_cell(RESULTS, cell | result)


def trained(recipe, dataset, architecture, seconds: float) -> dict:
    times = []

    class Times(Callback):
        def on_train_batch_end(self, *unused) -> None:
            times.append(time.process_time())

    data = recipe.data(dataset.resized(architecture.task.input_shape), BATCH_SIZE, 0)
    per_epoch = steps_an_epoch(len(dataset.train), BATCH_SIZE)
    with isolated(0, 1):
        probe = {"max_steps": 24, "callbacks": [Times()], "limit_val_batches": 0}
        recipe.changed({}, probe).fit(new_network(architecture), data)
        epochs = round(seconds / statistics.median(np.diff(times)) / per_epoch)
        decay = min(max(16 / 0.02 / (epochs * per_epoch), 0.05), 1)
        model = {"weight_decay": decay, "label_smoothing": 0.05}
        recipe, began = recipe.changed(model, {"max_epochs": epochs}), time.process_time()
        recipe.fit(network := new_network(architecture), data)
        took = round(time.process_time() - began)
        kinds = "accuracy", "likelihood"
        scores = {kind: recipe.score(network, data, kind).value for kind in kinds}
    return {"macs": macs(architecture), "steps": epochs * per_epoch, "took": took, **scores}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("set", nargs="?", choices=CELLS)
    parser.add_argument("--work", type=Path, default=Path("runs/photos"))
    options = parser.parse_args()
    if options.action == "run":
        run_cells(options.set, options.work.absolute())
    cells = sorted(stored_cells(RESULTS), key=lambda cell: (cell["set"], cell["seconds"]))
    print_table([*cells[0]], [[*cell.values()] for cell in cells])


if __name__ == "__main__":
    main()
