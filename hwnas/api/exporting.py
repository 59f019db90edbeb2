"""Checks the winner against its limits and against TFLite Micro, and only then makes its files."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hwnas import __version__
from hwnas.backends.onnx_file import serialize_onnx
from hwnas.backends.tflm import c_source, micro
from hwnas.backends.tflm.arena import arena_bytes, kernel_scratch_bytes
from hwnas.backends.tflm.file import OPERATORS, kinds_used, serialize
from hwnas.data.base import Resize
from hwnas.data.dataset import Split
from hwnas.support.errors import require
from hwnas.support.files import versioned
from hwnas.targets import Board, Target, Vela
from hwnas.targets.base import KB
from hwnas.training.trained import Trained, accuracy, predictions
from hwnas.trials.trial import Costs, cost_text

FORMAT_VERSION = 1
VELA_FILE = "model_vela.tflite"
MIN_AGREEMENT = 0.99
MAX_TEST_IMAGES = 10_000


def export(
    trained: Trained,
    target: Target,
    limits: Costs,
    test: Split,
    balanced: bool,
    resize: Resize,
    say: Callable[[str], None],
) -> tuple[dict[str, Any], dict[str, str | bytes]]:
    """The card, and the contents of each file by name."""
    graph, file = trained.network.graph, serialize(trained.integers)
    costs, files = target.costs(trained.network.architecture), dict[str, str | bytes]()
    if isinstance(target, Vela):  # how well the weights compress is known only now
        compiled = target.compile(trained.integers)
        costs, files[VELA_FILE] = target.costs_of(graph, compiled), compiled.file
    broken = {name: limit for name, limit in limits.items() if costs[name] > limit}
    require(
        not broken,
        f"The model needs {cost_text({name: costs[name] for name in broken})}, past the limit of "
        f"{cost_text(broken)}. Nothing was written. Pick a smaller trial with hwnas train --trial.",
    )
    pictures, shape = test.source.dtype == np.uint8, graph[0].input_shape
    test = test.divide(MAX_TEST_IMAGES, 0, "export")[0].resized(shape)
    arena = arena_bytes(graph)
    scratch = target.scratch_kb * KB if isinstance(target, Board) else kernel_scratch_bytes(graph)
    card = {
        "hwnas": __version__,
        "architecture": str(trained.network.architecture),
        "classes": trained.classes,
        "input": {
            "shape": list(shape),
            "colour": {1: "grey", 3: "rgb"}.get(shape.channels if pictures else 0, "none"),
            "resize": resize,
            **asdict(trained.input),
        },
        "output": asdict(trained.integers.tensors[-1]),
        "operators": [OPERATORS[kind].name for kind in kinds_used(graph)],
        "metric": "balanced accuracy" if balanced else "accuracy",
        "test_images": len(test),
        "accuracy_float": accuracy(predictions(trained.float_logits, test), test, balanced),
        **_measure(trained, file, arena, test, balanced, say),
        "device_arena_bytes": arena + int(scratch),
        "flash_bytes": len(file),
        "macs_count": sum(op.macs for op in graph),
        "board": target.name if isinstance(target, Board) else None,
        "costs": costs,
        "limits": {name: limit for name, limit in limits.items() if np.isfinite(limit)},
    }
    return card, files | {
        "model.tflite": file,
        "model.h": c_source.header(card),
        "model.cc": c_source.source(trained.classes, file),
        "model.onnx": serialize_onnx(trained),
        "card.json": versioned(FORMAT_VERSION, card),
    }


def _measure(
    trained: Trained,
    file: bytes,
    arena: int,
    test: Split,
    balanced: bool,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """In TFLite Micro, in exactly the predicted arena. Without it, PyTorch's figures stand."""
    predicted, agreement, used = predictions(trained.integer_logits, test), None, None
    if verified := micro.is_installed():
        say(f"Running {len(test):,} test images in TFLite Micro.")
        interpreter = micro.Interpreter(file, arena)

        def logits(images: Tensor) -> Tensor:
            quantized = trained.quantized(images).permute(0, 2, 3, 1).to(torch.int8)
            return torch.from_numpy(interpreter(quantized.numpy()))

        expected, predicted = predicted, predictions(logits, test)
        agreement, used = float(np.mean(predicted == expected)), interpreter.used_bytes
        require(
            agreement >= MIN_AGREEMENT,
            f"TFLite Micro agrees with the quantized PyTorch model on only {agreement:.1%} of the "
            f"test images, and {MIN_AGREEMENT:.0%} are needed. Nothing was written.",
        )
    return {
        "accuracy_int8": accuracy(predicted, test, balanced),
        "verified": verified,
        "agreement": agreement,
        "arena_bytes": arena,
        "arena_used_bytes": used,
    }
