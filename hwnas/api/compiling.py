"""`compile`: turns anyone's quantized `.tflite` classifier into a C library."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.api.calls import entry_point
from hwnas.backends.c.backend import CLibrary, summary
from hwnas.backends.c.library import library
from hwnas.backends.cores import MACHINES, EmulatedCore
from hwnas.backends.firmware import DEFAULT_NAME, require_name
from hwnas.backends.program import Program, end_values
from hwnas.backends.reference import run_program
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.reader import read_program
from hwnas.events import Listener, notify
from hwnas.pipeline.owned_files import earlier_card, output_folder, publish_with_card, replaceable
from hwnas.runs.folder import Location
from hwnas.support.errors import HwnasError, require
from hwnas.version import __version__

MAX_FILE_BYTES = 32 << 20
CHECKED_INPUTS = 8
CHECKING_ARENA_BYTES = 256 << 20  # far more than any model within the reader's limits needs


@dataclass(frozen=True)
class Library:
    """The result of `compile`: the `folder` that it wrote, and the content of its `card.json` as
    `card`. That card's `source_types` gives the types of the `.tflite` file's input and output."""

    folder: Path
    card: Mapping[str, Any]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        title = f"Wrote a C library to {self.folder}. Include {self.card['name']}.h."
        return "\n".join([title, *summary(self.card["c"], f"{CHECKED_INPUTS} random inputs")])


@entry_point
def compile(
    model: Location,
    *,
    core: EmulatedCore = "m4",
    name: str = DEFAULT_NAME,
    out: Location | None = None,
    listener: Listener | None = None,
) -> Library:
    """Writes a `.tflite` model with one input and one output as a C library that gives TFLite
    Micro's exact results. If any check fails, it writes nothing.

    Args:
        model: A .tflite file that computes in int8. Its input and output may be float or uint8.
        core: The core to write for: m0plus, m4, m7, m33, m55, m85 or rv32. The m55 and m85 get
            Helium kernels.
        name: A prefix for every C symbol. Default: model.
        out: The folder to write. Default: the value of --name.
        listener: Takes the call's events, in place of the terminal.
    """
    path = Path(model).expanduser()
    require_name(name)
    require(core in MACHINES, f"--core is one of {', '.join(MACHINES)}, not '{core}'.")
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size <= MAX_FILE_BYTES, f"{path} is larger than the limit of 32 MiB.")
    try:
        program = read_program(path.read_bytes())
    except HwnasError as error:
        raise HwnasError(f"{path} cannot be compiled: {error}.") from None
    folder, files = output_folder(out or name), library(program, name, core=core)
    former = earlier_card(folder, "source")
    require(
        former.get("name", name) == name,
        f"{folder} holds the library '{former.get('name')}'. Give each model its own --out.",
    )
    earlier, backend = replaceable(folder, files, former), CLibrary(core)
    card: dict[str, Any] = {
        "hwnas": __version__,
        "source": path.name,
        "name": name,
        "input": {"shape": list(program.input_shape), **asdict(program.input)},
        "output": asdict(program.output),
        "source_types": {"input": program.input_type, "output": program.output_type},
        "macs_count": sum(layer.macs for layer in program.layers),
        "c": backend.facts(program.layers),
    }
    rng, shape = np.random.default_rng(0), (CHECKED_INPUTS, *program.input_shape)
    inputs = rng.integers(-128, 128, shape, np.int8)
    expected = np.concatenate([run_program(program, one[None]) for one in inputs])
    card |= backend.verify(files, card, inputs, expected).entries
    _require_micros_outputs(path.read_bytes(), program, inputs, expected)
    return Library(folder, publish_with_card(folder, files, card, earlier))


def _require_micros_outputs(
    file: bytes, program: Program, inputs: NDArray[np.int8], expected: NDArray[Any]
) -> None:
    """The C is held against the file as hwnas has read it, so only this can show a misreading."""
    if not micro.is_installed():
        return
    try:
        interpreter = micro.Interpreter(file, CHECKING_ARENA_BYTES)
    except HwnasError as error:
        notify(f"The library is not compared with the interpreter. {error}")
        return
    found = interpreter(end_values(inputs, program.input, program.input_type))
    wanted = end_values(expected, program.output, program.output_type)
    micro.require_equal(found, wanted, "random inputs")
