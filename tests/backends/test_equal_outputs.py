"""TFLite Micro must give every output exactly, and not only the same best class."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hwnas
from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import Affine, Weights, untrained
from hwnas.backends.program import program_of
from hwnas.backends.reference import run_program
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.file import serialize
from tests.backends.firmware import Foreign


def test_one_step_in_one_losing_output_stops_compile(monkeypatch):
    def slightly_off(interpreter, inputs):
        outputs = run(interpreter, inputs)
        outputs[0, outputs[0].argmin()] ^= 1
        return outputs

    made, run = Foreign([6, 6, 1]), micro.Interpreter.__call__
    made.dense(made.mean(made.conv(0, 4)), 3)
    Path("tiny.tflite").write_bytes(made.file())
    monkeypatch.setenv("PATH", "")  # so that no compiler runs
    monkeypatch.setattr(micro.Interpreter, "__call__", slightly_off)
    with pytest.raises(hwnas.HwnasError, match="only 7 of 8 random inputs"):
        hwnas.compile("tiny.tflite")
    assert not Path("model").exists()


@pytest.mark.parametrize(
    "text", ["1x1x1 > plain1k1@8b > dense200", "1x1x1 > plain200k1@8b > dense2"], ids=["dense", "conv"]
)  # fmt: skip
def test_sums_on_the_edge_of_a_rounding_agree_with_the_interpreter(text):
    """Each bias lies where the last bits of the multiplier decide the output."""
    pytest.importorskip("tflite_micro")
    graph, rng = lower(Architecture.parse(text)), np.random.default_rng(0)
    model = untrained(graph if "dense200" in text else graph[:1])
    last, x = len(model.graph) - 1, np.zeros((1, 1, 1, 1), np.int8)
    for scales in (rng.uniform(1, 2, (20, 3)) * [1, 4e-9, 1]).astype(np.float32).tolist():
        edges = (rng.integers(1, 3, 200) - 0.5) * scales[2] / scales[0] / scales[1]
        bias = (edges + rng.integers(-20, 20, 200)).astype(np.int32)
        weights = Weights(0 * model.weights[last].values, np.full(200, scales[1], "f"), bias)
        tensors = [*model.tensors[:-2], Affine(scales[0], 0), Affine(scales[2], -128)]
        own = replace(model, tensors=tensors, weights={**model.weights, last: weights})
        found = micro.Interpreter(serialize(own), 1 << 16)(x)
        np.testing.assert_array_equal(found, run_program(program_of(own), x))
