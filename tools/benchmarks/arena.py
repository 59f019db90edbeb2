"""How far the predicted arena lies above the least in which TFLite Micro loads a model.

The architectures are random members of all spaces, and the interpreter runs on the host with its
reference kernels. `HWNAS_C_MODELS=300 tools/test tests/backends/test_micro.py` checks on 200 others
that each runs in its predicted arena, and that the predicted flash is the file's exact size.
"""

import sys
from bisect import bisect_left
from multiprocessing import get_context

import numpy as np

from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import untrained
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.arena import arena_bytes
from hwnas.backends.tflm.file import serialize
from hwnas.support.errors import HwnasError

from .common import ROOT, parser_for, print_table

MAX_SLACK = 2048


def try_loading(file: bytes, arena: int) -> None:
    try:
        micro.Interpreter(file, arena)
    except HwnasError:
        sys.exit(1)


def slack(architecture) -> int:
    graph = lower(architecture)
    file, predicted = serialize(untrained(graph)), arena_bytes(graph)
    micro.Interpreter(file, predicted)

    def fails(shortfall: int) -> bool:
        # In a process of its own, because the interpreter can crash in an arena that is too small.
        child = get_context("fork").Process(target=try_loading, args=(file, predicted - shortfall))
        child.start()
        child.join()
        return child.exitcode != 0

    return bisect_left(range(MAX_SLACK + 1), True, key=fails) - 1


def main() -> None:
    sys.path.append(str(ROOT))
    from tests.helpers import random_architectures

    parser = parser_for(__doc__)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2, help="The tests use 0 and 1.")
    args = parser.parse_args()
    slacks = list(map(slack, random_architectures(args.count, args.seed)))
    print_table(
        ["Spare bytes: least", "Median", "Most"], [[min(slacks), np.median(slacks), max(slacks)]]
    )


if __name__ == "__main__":
    main()
