"""TFLite Micro must give every output exactly, and not only the same best class."""

from pathlib import Path

import pytest

import hwnas
from hwnas.backends.tflm import micro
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
