"""Scratch and arenas against what the optimized kernels really ask for.

`kernel_scratch.json` was printed by TFLite Micro itself, built on x86-64 with each library's own
kernels and size functions at the versions that tflm/kernels.py names: every request in order, the
arena's head, and the bytes used in all.
"""

import json
from pathlib import Path

import pytest

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.tflm.arena import arena_bytes, head_bytes
from hwnas.backends.tflm.kernels import scratch_requests

PRINTED = json.loads(Path(__file__).with_name("kernel_scratch.json").read_text())


@pytest.mark.parametrize("kernels", ["esp-nn", "cmsis-nn", "cmsis-nn-dsp", "cmsis-nn-helium"])
def test_requests_and_their_plan_are_the_librarys(kernels):
    assert len(PRINTED) == 19
    for description, printed in PRINTED.items():
        graph, real = lower(Architecture.parse(description)), printed[kernels]
        requests = [size for op in graph for size in scratch_requests(op, kernels)]
        if kernels == "cmsis-nn-helium":  # built for speed; built for size, dense asks here too
            assert requests == [*real["requests"], 4 * graph[-1].shape.channels]
            assert head_bytes(graph, kernels) >= real["head"]
        else:
            assert (requests, head_bytes(graph, kernels)) == (real["requests"], real["head"])
        assert arena_bytes(graph, kernels) >= real["used"]
