"""Builds boards' projects with installed SDKs, and plays words to a Nano 33 BLE on Renode.

    tools/bench projects --option=-hardware=CORES --option=-tools=TOOLS \\
        --option=-libraries=LIBRARIES link nano-33-ble-sense
    tools/bench projects --option=-DPICO_SDK_PATH=SDK --option=-DPICO_NO_PICOTOOL=1 link pico
    tools/bench projects --option=... listen EXPORT WAV... --platforms=RENODE/platforms

`link` grows an untrained model of each kind until it fills the board's RAM and flash, links its
project, and prints the heap that is left before the core and the drivers allocate from it.

`listen` builds the project of an export for the Nano 33 BLE, and plays the files to its emulated
microphone at 16 kHz. They pass through the PDM library's interrupt, the resampler and the ring
buffer. This checks the path, and neither the accuracy nor the time: Renode counts no cycles. It has
no USB for this chip, so three hooks stand in for a terminal.

It has been run with Arm GCC 12.2, Renode 1.16.1, the Pico SDK 2.2.0 with TinyUSB 0.18.0, and
ArduinoCore-mbed at commit b4ad4e72 with Arduino_OV767X 0.0.2, Arduino_LSM9DS1 1.1.1 and
Arduino_BMI270_BMM150 1.2.3. That core's libmbed.a was compiled from Mbed OS 6.17 with Arduino's
patches and options, without the parts for networks, storage and cryptography.
"""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from hwnas.backends.cores import CORES
from hwnas.data.signals.samples import resampled
from hwnas.targets import Board

from .common import parser_for
from .testbeds.board_projects import at_the_limit, on_renode, write_project

NANO, MICROPHONE_RATE, PAUSE = "nano-33-ble-sense", 16000, 24000


def run(*command: object) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def built(project: Path, board: Board, args: argparse.Namespace) -> Path:
    """Builds a project. A board's projects share a folder, so that its SDK is compiled once."""
    kit = board.specification.kit
    (build := args.out / f"build-{kit.board.rpartition(':')[2]}").mkdir(parents=True, exist_ok=True)
    if kit.sdk == "pico-sdk":
        run("cmake", "-S", project, "-B", build, *args.option)
        run("cmake", "--build", build)
        return build / "model_firmware.elf"
    if kit.sdk != "arduino":
        raise SystemExit(f"This builds for Arduino and the Pico SDK, and not for {kit.sdk}.")
    shutil.rmtree(build / "sketch", ignore_errors=True)  # or another model's kernels stay there
    options = "-fqbn", kit.board, "-build-path", build, *args.option
    run("arduino-builder", "-compile", *options, project / "project.ino")
    return build / "project.ino.elf"


def link(args: argparse.Namespace) -> None:
    board = Board(args.board, runtime="c")
    print("KiB: the model and its limit in RAM, the heap left, the same in flash, the program")
    for kind in args.kinds or board.specification.kit.sensors or ["pictures"]:
        architecture = at_the_limit(board, kind)
        program = built(write_project(board, kind, architecture, args.out), board, args)
        text, data = map(int, run("arm-none-eabi-size", program).splitlines()[1].split()[:2])
        symbols = re.findall(r"^(\w+) \w (\w+)$", run("arm-none-eabi-nm", program), re.MULTILINE)
        places = {name: int(place, 16) for place, name in symbols}
        heap = (places["__StackLimit"] - places["__end__"]) / 1024
        costs, limits = board.estimate(architecture), board.limits
        print(
            f"{args.board} {kind}: {costs['ram_kb']:.1f} of {limits['ram_kb']:g}, {heap:.1f}; "
            f"{costs['flash_kb']:.1f} of {limits['flash_kb']:g}, {(text + data) / 1024:.1f}",
            flush=True,
        )


def listen(args: argparse.Namespace) -> None:
    board, parts = Board(NANO, runtime="c"), [np.zeros(PAUSE)]
    for file in args.files:
        sound, rate = soundfile.read(file, always_2d=True)
        parts += [resampled(sound.mean(axis=1), rate, MICROPHONE_RATE) * 32768, np.zeros(PAUSE)]
    sound = np.concatenate([*parts, np.zeros(PAUSE // 2)]).round().clip(-32768, 32767)
    mips = round(board.specification.mhz / CORES["m4"].cycles_an_instruction)
    program = built(args.export.resolve() / "project", board, args)
    print(*on_renode(program, sound, args.platforms, mips), sep="\n")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), default="runs/projects")
    parser.add_argument(
        "--option", action="append", default=[], help="one for arduino-builder, or for cmake"
    )
    commands = parser.add_subparsers(required=True)
    linking, listening = commands.add_parser("link"), commands.add_parser("listen")
    linking.add_argument("board")
    linking.add_argument("kinds", nargs="*")
    linking.set_defaults(command=link)
    listening.add_argument("export", type=Path)
    listening.add_argument("files", nargs="+")
    listening.add_argument("--platforms", type=Path, required=True, help="that folder of Renode")
    listening.set_defaults(command=listen)
    args = parser.parse_args()
    args.command(args)


if __name__ == "__main__":
    main()
