"""What a kind of input must do for training, for the report, for `predict` and for a device."""

import json
import pickle
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from hwnas.architecture import Architecture, Block, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built, host_compiler
from hwnas.backends.firmware import DEFAULT_NAME
from hwnas.backends.integer_model import Affine, untrained
from hwnas.backends.program import program_of
from hwnas.data.augmentation import Augmentation
from hwnas.data.base import DataReader
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples, Images
from hwnas.data.kinds import ModelInput, UnreadableError, kind_of
from hwnas.support.errors import HwnasError
from hwnas.tasks import Classify
from hwnas.testing.contracts import expect

SAMPLE = 8
_EVENTS = {"step": 1, "patience": 1, "hold": 0, "quiet": [], "margin": 0, "promise": ""}
# Makes the harness write the input that the loader made, in place of the model's output.
_ECHO = """
#undef MODEL_CLASSES
#define MODEL_CLASSES MODEL_INPUT_BYTES
#define model_run model_input
#undef STREAM_DIFFERS
"""


def check_input_kind(data: DataReader, files: Sequence[str | PathLike[str]] = ()) -> None:
    """Checks the kind of a reader's examples. `files` are some that `predict` must be able to
    read. It needs a C compiler."""
    dataset = data.dataset
    kind, some = dataset.kind, dataset.train.divide(SAMPLE, 0, "check")[0]
    shape = kind.search_shape(some.shape)
    expect(kind.offers(some.shape, shape), "`offers` refuses the `search_shape`")
    some = some.resized(shape)
    _check_training(dataset, pickle.loads(pickle.dumps(some)))  # as a worker gets them

    contract = dataset.input_contract(shape, data.resize, _input_tensor(dataset, some))
    stored = json.loads(json.dumps(contract, default=str))
    expect(stored == contract, "`contract` holds something other than plain JSON")
    expect(kind_of(stored) is type(kind), "`contract` does not lead back to its class")
    _check_loading(ModelInput(stored), some, files)
    _check_firmware(stored, some)


def _check_training(dataset: Dataset, some: Examples) -> None:
    kind, channels = some.kind, some.shape.channels
    usual = replace(Augmentation(), **kind.usual)
    usual = usual if channels == 3 else replace(usual, white_balance=0)
    kind.require_fit(usual, channels)
    first, again = (next(iter(Batches(dataset, some, len(some), usual))).images for _ in range(2))
    expect(first.equal(again), "`varied` draws from something other than its generator")
    expect(first.permute(0, 2, 3, 1).numpy().shape[1:] == some.shape, "`varied` changes the shape")
    for name, images in kind.faults(some):
        expect(_is_like(images, some) and len(images) == len(some), f"`faults` spoils '{name}'")
    blanks = kind.blanks(some.shape)
    expect(blanks is None or _is_like(blanks, some), "`blanks` are unlike the examples")
    expect(kind.display(some, 0).picture[:2] == b"\xff\xd8", "`display` gives no JPEG")


def _check_loading(model: ModelInput, some: Examples, files: Sequence[str | PathLike[str]]) -> None:
    for file in files:
        loaded = some.kind.load(fspath(file), model)
        is_long = isinstance(loaded, list)
        batches = [b for one in loaded for b in one.inputs] if is_long else [np.array([loaded])]
        fits = all(_is_like(batch, some) for batch in batches)
        expect(fits, f"`load` gives {file} another shape or type than the examples have")
    with tempfile.TemporaryDirectory() as folder:
        (other := Path(folder, "notes.md")).write_text("No example.")
        try:
            some.kind.load(str(other), model)
        except (UnreadableError, HwnasError):
            return
    expect(False, "`load` does not refuse a file of another kind")


def _check_firmware(contract: dict[str, Any], some: Examples) -> None:
    """Compiles a library with its C, and runs the loader where the kind has samples for it."""
    network = Architecture((Block("plain", 4, 1),), TaskShape(some.shape, 2))
    program = program_of(untrained(lower(network)))
    card = {"input": contract, "output": asdict(program.output), "classes": ["a", "b"]}
    card["task"] = Classify().contract()
    card["sure"] = {"margin": 0, "promise": "", "events": _EVENTS}
    levels = np.round(some.images() / contract["scale"]) + contract["zero_point"]
    inputs, samples = levels.clip(-128, 127).astype(np.int8), some.kind.samples(some)
    with built(library(program, DEFAULT_NAME, card)) as build:
        with (build.folder / "_harness_example.h").open("a") as header:
            header.write(_ECHO)
        found = build.on_host(inputs if samples is None else samples, host_compiler())
    is_same = np.array_equal(found.ravel(), inputs.ravel())
    expect(is_same, "its C loader does not make the stored examples from their `samples`")


def _input_tensor(dataset: Dataset, some: Examples) -> Affine:
    if (zero := dataset.kind.zero_level) is None:
        return Affine(float(abs(some.images()).max()) / 127, 0)
    return Affine(1.0, zero - round(dataset.offset))


def _is_like(images: Images, some: Examples) -> bool:
    return images.shape[1:] == some.shape and images.dtype == some.source.dtype
