"""Networks whose stream keeps its layers' state, beside padded ones that run whole windows.

    tools/bench streams run SET... --work WORK
    tools/bench streams table

A cell trains one network for a fixed number of steps with `deploy`'s recipe, counts its stream's
instructions on an emulated Cortex-M4, and adds both to results/streams.jsonl. A set's cells all see
the same batches, and a seed draws the first weights. WORK/words is as for `signals`.
"""

from dataclasses import asdict, replace
from itertools import groupby, product
from pathlib import Path

import numpy as np

from hwnas.architecture.graph import lower, macs
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built
from hwnas.backends.integer_model import Affine, untrained, with_trained_ranges
from hwnas.backends.program import program_of
from hwnas.config.resolved import Config
from hwnas.config.settings import Settings
from hwnas.data.augmentation import Augmentation
from hwnas.runs.threshold import Events, Threshold
from hwnas.targets import Board
from hwnas.tasks import Classify
from hwnas.training.data import epochs_for
from hwnas.training.recipe import new_network
from hwnas.training.trainers import isolated

from .common import RESULTS_FOLDER, data_file, parser_for, print_table, store_cell, stored_cells
from .signals import SPEAKER

RESULTS = RESULTS_FOLDER / "streams.jsonl"
SEEDS, BATCH_SIZE = range(3), 64
STEPS = {"words": 700, "motion": 500}
NETWORKS = {  # whether it keeps its state, and the scale of the first family's widths
    "words": [(False, 1.6), (True, 1.25), (True, 1.6)],
    "motion": [(False, 1.0), (True, 1.0)],
}


def share_batches(kind) -> None:
    """Has each batch augmented only once, since that takes longer than training on it."""
    varied, made = kind.varied, {}

    def once(split, rows, augmentation, unused):
        if (key := rows.tobytes()) not in made:
            made[key] = varied(split, rows, augmentation, np.random.default_rng(rows))
        return made[key]

    kind.varied = once


def stream_costs(architecture, examples) -> dict:
    """At the pace of an nRF52840. The weights are random, which takes as many instructions."""
    time, tensor = Board("nrf52840", runtime="c").stream_time(architecture), asdict(Affine(1.0, 0))
    shape, classes = architecture.task
    events = Events(1, time.step, 1, 0, [], 1.0)
    contract = {"shape": [*shape], "resize": "stretch", **examples.kind.contract(shape)}
    card = {
        "input": contract | tensor,
        "output": tensor, "classes": [*map(str, range(classes))], "task": {"name": "classify"},
        "sure": Threshold(1, 0.1, 0.9, "too_few", 1, 29, events).for_card(),
    }  # fmt: skip
    program = program_of(with_trained_ranges(untrained(lower(architecture))))
    with built(library(program, "model", card)) as build:
        run = build.emulated(examples.kind.samples(examples)[:1], "m4")
    period_ms = time.pace.period_ms
    return {"period_ms": period_ms, "a_second": round(1000 * run.period_instructions / period_ms)}


def run_cells(name: str, work: Path) -> None:
    keys = {"data": "SoundFolder", "data.path": work / name, "data.group": SPEAKER}
    if name == "motion":
        keys = {"data": "SensorFolder", "data.path": data_file("sensors/motionsense.zip")}
    config = Config("deploy", keys)
    settings, data = Settings.of(config), config.build("data")
    kind, task = data.dataset.kind, Classify().shape(data.dataset)
    share_batches(kind)
    space = settings.space.for_front_ends(task, kind.front_ends)
    epochs = epochs_for(STEPS[name], len(data.dataset.train), BATCH_SIZE)
    model = {"weight_decay": min(16 / 0.02 / STEPS[name], 1), "label_smoothing": 0.05}
    recipe = settings.recipe.changed(model, {"max_epochs": epochs})
    recipe = replace(recipe, augmentation=Augmentation(**kind.USUAL))
    costs = {}
    for seed, (keeps_state, scale) in product(SEEDS, NETWORKS[name]):
        cell = {"set": name, "keeps_state": keeps_state, "scale": scale, "seed": seed}
        if any(cell.items() <= other.items() for other in stored_cells(RESULTS)):
            continue
        own = space.for_kept_state() if keeps_state else space
        architecture = own.architecture(own._member(own._families[0], 0, scale), task)
        dataset = data.dataset.resized(shape := architecture.task.input_shape)
        test = data.splits.on_device("test", data.test_split, shape)
        with isolated(seed, 1):
            recipe.fit(network := new_network(architecture), recipe.data(dataset, BATCH_SIZE, 0))
            for title, split in (("validation", dataset.validation), ("test", test)):
                scored = recipe.data(replace(dataset, validation=split), BATCH_SIZE, 0)
                cell[title] = recipe.score(network, scored).value
        if architecture not in costs:
            costs[architecture] = stream_costs(architecture, test)
        cell |= {"steps": STEPS[name], "macs": macs(architecture), **costs[architecture]}
        store_cell(RESULTS, cell | {"architecture": str(architecture)})


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("sets", nargs="*", help=" or ".join(NETWORKS))
    parser.add_argument("--work", type=Path, default=Path("runs/signals"))
    options = parser.parse_args()
    for name in options.sets:
        run_cells(name, options.work.absolute())
    keys, rows = ("set", "keeps_state", "scale", "macs", "period_ms", "a_second"), []

    def network(cell: dict) -> list:
        return [cell[key] for key in keys]

    for row, group in groupby(sorted(stored_cells(RESULTS), key=network), network):
        scores = 100 * np.array([[cell["validation"], cell["test"]] for cell in group]).T
        rows.append(
            row + [f"{one.mean():.1f} ({one.min():.1f} to {one.max():.1f})" for one in scores]
        )
    print_table([*keys, "validation", "test"], rows)


if __name__ == "__main__":
    main()
