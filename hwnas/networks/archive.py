"""Stores nested tensors and plain values in a NumPy archive, so that loading runs no code."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hwnas.support.errors import HwnasError, require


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


@contextmanager
def opened(path: Path, version: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Gives the content of a file in any format up to `version`. If the enclosed code finds
    something missing in it, the error calls the file damaged, and ends with the `remedy`."""
    try:
        state = unpacked_arrays(path.read_bytes())
        require(state["format"] <= version, f"{path} is from a later hwnas. Upgrade.")
        yield state
    except HwnasError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise HwnasError(f"{path} is missing or damaged. {remedy}") from error
