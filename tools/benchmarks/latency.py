"""How well `hwnas calibrate` predicts, with Vela's cycle counts standing in for a device.

It fits the 30 probes to Vela's cycles for an Ethos-U55, and predicts 100 other architectures of
`Edge`, and of the paper's families with mixed bit-widths. The control predicts from MACs alone.
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hwnas.architecture import Architecture, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.cli import main as hwnas
from hwnas.spaces import Edge, LeNet, MobileNet, ResNet
from hwnas.targets import Vela
from hwnas.targets.latency import LatencyModel, fit_rates

from .common import half_width, parser_for, print_table

SHAPES = (Shape(32, 32, 3), Shape(28, 28, 1), Shape(49, 10, 1), Shape(96, 96, 3))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--accelerator", default="ethos-u55-128")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    vela, rng = Vela(args.accelerator), np.random.default_rng(args.seed)

    def timed(architectures):
        with ThreadPoolExecutor(2) as pool:
            return np.array([costs["latency_ms"] for costs in pool.map(vela.costs, architectures)])

    def macs(architectures):
        return np.array([[sum(op.macs for op in lower(a))] for a in architectures], dtype=float)

    def draw(spaces):
        task = TaskShape(SHAPES[rng.integers(len(SHAPES))], 10)
        space = spaces[rng.integers(len(spaces))].for_task(task, task.input_shape.width > 10)
        return space.architecture(space.sample(rng), task)

    with tempfile.TemporaryDirectory() as name:
        hwnas(["calibrate", name])
        texts = json.loads((Path(name) / "probes.json").read_text())["probes"]
        times = timed(probes := [Architecture.parse(text) for text in texts.values()])
        lines = (f"{probe},{ms}\n" for probe, ms in zip(texts, times, strict=True))
        (Path(name) / "timings.csv").write_text("probe,latency_ms\n" + "".join(lines))
        hwnas(["calibrate", name])
        model = LatencyModel.load(f"{name}/latency.json")
    rows = []
    for title, spaces in (("Edge", [Edge()]), ("the paper's", [LeNet(), ResNet(), MobileNet()])):
        truth = timed(others := [draw(spaces) for _ in range(args.count)])
        guesses = [model(lower(a)) for a in others], macs(others) @ fit_rates(macs(probes), times)
        errors = (100 * np.abs(guess / truth - 1) for guess in guesses)
        rows.append([title, *(f"{e.mean():.1f} ± {half_width(e):.1f}" for e in errors)])
    print_table([f"Mean error on {args.count}, percent", "Calibrated", "MACs alone"], rows)


if __name__ == "__main__":
    main()
