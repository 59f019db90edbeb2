"""Stores nested tensors and plain values in a NumPy archive, so that loading runs no code."""

import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def packed(state: Mapping[str, Any]) -> bytes:
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if hasattr(value, "detach"):  # a tensor, recognized without importing PyTorch
            value = value.detach().cpu().numpy()
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"tensor": name}
        if isinstance(value, Mapping):  # as pairs, because an optimizer's keys are numbers
            return {"pairs": [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, np.generic):
            return value.item()
        return [encode(item) for item in value] if isinstance(value, list | tuple) else value

    layout = json.dumps(encode(state)).encode()
    np.savez(buffer := io.BytesIO(), layout=np.frombuffer(layout, np.uint8), **arrays)
    return buffer.getvalue()


def unpacked(data: bytes) -> dict[str, Any]:
    import torch

    return unpacked_arrays(data, torch.from_numpy)


def unpacked_arrays(data: bytes, convert: Callable[[Any], Any] = np.asarray) -> dict[str, Any]:
    archive = np.load(io.BytesIO(data), allow_pickle=False)

    def decode(node: dict[str, Any]) -> Any:
        return convert(archive[node["tensor"]]) if "tensor" in node else dict(node["pairs"])

    state: dict[str, Any] = json.loads(archive["layout"].tobytes(), object_hook=decode)
    return state
