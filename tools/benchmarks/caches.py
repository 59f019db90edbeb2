"""The predicted time against a simulation of the flash's caches, on the emulator's trace.

    tools/bench caches [--board rp2350] [--count 10] [--random] [--unplanned]

Every fetch and load of an emulated run goes through a simulated cache, which starts empty. The
simulation prices instructions and misses as the prediction does, so it checks only their counts.
No rate was fitted to these networks. The kernels are linked in the order of their names, and
another order can put two of them in the same sets of the cache.

It needs a C compiler, arm-none-eabi-gcc, and a qemu-system-arm that takes plugins.
"""

from dataclasses import replace

import numpy as np

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower, macs
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.schedule import schedule
from hwnas.backends.cores import CORES
from hwnas.backends.flash import INSTANT
from hwnas.backends.integer_model import untrained, with_trained_ranges
from hwnas.backends.program import program_of
from hwnas.spaces import Edge, MobileNet, ResNet
from hwnas.targets import Board

from .common import parser_for, print_table
from .testbeds.cache_simulation import simulated


def cut(side: int, stem: int, packed_from: int, *blocks: tuple[int, int, int, int]) -> Architecture:
    """The first blocks of a MobileNet, each as its width, kernel, stride and inner width."""
    made = [Block("plain", stem, 3, 2)]
    for width, kernel, stride, inner in blocks:
        skip = stride == 1 and width == made[-1].channels
        made.append(Block("inverted", width, kernel, stride, skip=skip, inner=inner))
    made[packed_from:] = [replace(block, bits=4) for block in made[packed_from:]]
    return Architecture(tuple(made), TaskShape(Shape(side, side, 3), 6))


RESIDUAL = "32x32x3 > plain16k3@8b > residual16k3+skip@8b > residual32k3s2+skip@8b"
NETWORKS = {
    "MobileNetV3 small, minimal, at 96": cut(
        96, 16, 12, (16, 3, 2, 0), (24, 3, 2, 72), (24, 3, 1, 88), (40, 3, 2, 96), (40, 3, 1, 240),
        (40, 3, 1, 240), (48, 3, 1, 120), (48, 3, 1, 144), (96, 3, 2, 288), (96, 3, 1, 576),
        (96, 3, 1, 576),
    ),
    "EfficientNet-Lite0, cut, at 80, late layers at 4 bits": cut(
        80, 32, 7, (16, 3, 1, 0), (24, 3, 2, 96), (24, 3, 1, 144), (40, 5, 2, 144), (40, 5, 1, 240),
        (80, 3, 2, 240), (80, 3, 1, 480), (80, 3, 1, 480), (112, 5, 1, 480), (112, 5, 1, 672),
    ),
    "A wide ResNet": Architecture.parse(
        f"{RESIDUAL} > residual80k3s2+skip@8b > residual144k3s2+skip@8b > dense10"
    ),
    "ResNet-8": Architecture.parse(f"{RESIDUAL} > residual64k3s2+skip@8b > dense10"),
}  # fmt: skip


def random_networks(count: int, seed: int) -> list[Architecture]:
    rng, found = np.random.default_rng(seed), []
    spaces = Edge(bits=[4, 8]), Edge(), ResNet(), MobileNet()
    while len(found) < count:
        side = int(rng.choice([24, 32, 48, 64]))
        task = TaskShape(Shape(side, side, 3), 10)
        space = spaces[len(found) % len(spaces)].for_task(task, resizable=True)
        if macs(network := space.architecture(space.sample(rng), task)) <= 20e6:
            found.append(network)
    return found


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--board", default="rp2350")
    parser.add_argument("--count", type=int, default=12, help="Of random networks.")
    parser.add_argument("--seed", type=int, default=11, help="Of those. The rates' fit has 0.")
    parser.add_argument("--random", action="store_true", help="The cache drops a random line.")
    parser.add_argument("--unplanned", action="store_true", help="Plan as if flash were instant.")
    options = parser.parse_args()
    board = Board(options.board)
    core, flash, khz = board.specification.core, board.flash, 1000 * board.specification.mhz
    planned_for = INSTANT if options.unplanned else flash
    rows, errors = [], []
    others = dict.fromkeys(random_networks(options.count, options.seed))
    for network, name in ({net: name for name, net in NETWORKS.items()} | others).items():
        program = program_of(with_trained_ranges(untrained(graph := lower(network))))
        count, misses = simulated(program, core, flash, planned_for, options.random)
        work = count * CORES[core].cycles_an_instruction
        cycles, plan = work + misses * flash.wait_cycles, schedule(graph, planned_for)
        price = CLibrary(core, planned_for).estimate(graph)
        predicted = price.cycles + plan.wait_cycles(flash) * options.unplanned
        errors.append(predicted / cycles - 1)
        sizes = f"{price.flash_bytes / 1024:.0f}", f"{price.ram_bytes / 1024:.0f}"
        times = f"{work / khz:.1f}", f"{cycles / khz:.1f}", f"{cycles / work:.2f}"
        once = 1 + price.flash_bytes * flash.cycles_a_byte / work
        rows += [[name, *sizes, *times, f"{once:.2f}", f"{errors[-1]:+.1%}"]] if name else []
    titles = "Network, Flash KiB, RAM KiB, ms with no misses, ms simulated, Ratio"
    print_table([*titles.split(", "), "If each byte were read once", "Prediction"], rows)
    print(
        f"On all {len(errors)} networks, the prediction is off by {min(errors):+.1%} to "
        f"{max(errors):+.1%}, and by {np.abs(errors).mean():.1%} on average."
    )


if __name__ == "__main__":
    main()
