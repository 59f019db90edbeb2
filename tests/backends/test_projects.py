"""Boards' projects, run on this machine against stand-ins for their SDKs."""

import builtins
import runpy
import subprocess
import sys
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import soundfile
from PIL import Image
from scipy.signal import resample_poly

from hwnas.architecture import Architecture, FrontEnd
from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import untrained
from hwnas.backends.program import program_of
from hwnas.backends.projects.capture import capture
from hwnas.backends.reference import run_program
from hwnas.targets import Board
from hwnas.targets.catalogue import BOARDS
from tests.backends.firmware import needs

pytestmark = needs("gcc", "g++")
MOCKS, NANO = Path(__file__).with_name("mock_sdks"), "nano-33-ble-sense"
CLASSES = ["a", 'b "%s', "ç"]
EVENTS = {"margin": 0, "step": 2, "patience": 1, "hold": 1, "quiet": [], "promise": ""}
SOUND = FrontEnd(8000, 512, 1, 128, 128, 4)


@cache
def model_for(front_end):
    shape = "x".join(map(str, front_end.row)) if front_end else "6x8x3"
    return untrained(lower(Architecture.parse(f"{shape} > plain4k1@8b > dense3")))


def card_for(kind, front_end=None, events=EVENTS, **contract):
    model = model_for(front_end)
    usual = {"kind": kind, "shape": model.graph[0].input_shape, "colour": "rgb", "scale": 1.0}
    usual |= {
        "resize": "center_crop",
        "zero_point": 0,
        "front_end": front_end and asdict(front_end),
    }
    return {
        "classes": CLASSES, "input": usual | contract, "output": asdict(model.tensors[-1]),
        "task": {"name": "classify"}, "costs": {"ram_kb": 1, "flash_kb": 1},
        "sure": {"margin": 0, "promise": "", "events": front_end and events},
    }  # fmt: skip


def written(board, card, front_end=None, **keys):
    target, model, files = Board(board, **{"runtime": "auto"} | keys), model_for(front_end), {}
    card = card | {"runtime": target.runtime}
    for backend in target.back_ends()[: 1 + (target.runtime != "c")]:
        card |= backend.describe(model)
        files |= backend.files(model, card)
    for path, content in (project := target.project(card, files)).files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)
    return project, card


def compiled(main, with_library=True):
    Path("main.cpp").write_text(main)
    if with_library:
        subprocess.check_call(["gcc", "-c", *Path("project/src").glob("*.c")])
    options = "-Wall", "-Werror", f"-I{MOCKS}", "-Iproject", "-Iproject/src"
    subprocess.check_call(["g++", *options, "main.cpp", *Path().glob("*.o"), "-o", "program"])


def output_for(given=b""):
    return subprocess.check_output("./program", input=given)


def answer_for(pixels):
    [logits] = run_program(program_of(model_for(None)), pixels.astype(np.int64)[None] - 128)
    return CLASSES[logits.argmax()]


def colours():
    """Plain ones that RGB565 holds exactly, and that get more than one answer."""
    all_ = [np.array([r, g, b], np.uint8) for r in (0, 255) for g in (0, 255) for b in (0, 255)]
    answers = [answer_for(np.broadcast_to(colour, (6, 8, 3))) for colour in all_]
    assert len({*answers}) > 1
    return all_, answers


def test_the_nano_prints_each_frames_answer_with_its_time():
    written(NANO, card_for("pictures") | {"name": "door"})
    compiled('#include "project.ino"\nint main() { setup(); for (;;) loop(); }')
    plain, answers = colours()
    packed = [(colour > 0) @ [0xF800, 0x07E0, 0x001F] for colour in plain]
    lines = output_for(np.repeat(packed, 160 * 120).astype(">u2").tobytes()).decode().splitlines()
    assert lines == ["The self-test passed.", *(f"1.50 ms: {answer}" for answer in answers)]


@pytest.mark.parametrize(("rate", "microphone"), [(8000, 16000), (22050, 41667)])
def test_sound_reaches_the_stream_at_the_models_rate_and_a_gap_is_told(rate, microphone):
    front_end = replace(SOUND, rate=rate)
    written(NANO, card_for("sounds", front_end), front_end)
    compiled(
        '#include "board.hpp"\n#include "model.h"\n#include "sensor.hpp"\n'
        "int main() { static int16_t heard[3000];\n"
        "  if (!sensorBegin() || !sensorRead(heard, 3000)) return 1;\n"
        "  fwrite(heard, 2, 3000, stdout);\n"
        "  while (!ringOverflowed) interrupt();\n"
        '  if (!sensorRead(heard, 1) && sensorRead(heard, 3000)) printf("%ld", PDM.rate);\n}',
        with_library=False,
    )
    seconds = np.arange(1 << 16) / microphone
    tones = [np.sin(2 * np.pi * share * rate * seconds) for share in (0.05, 0.3, 0.7)]
    said = output_for((9000 * sum(tones)).astype("<i2").tobytes())
    assert said[6000:].decode() == f"Samples were lost, because the program did not keep up.\n{microphone}"  # fmt: skip
    # The two tones in the band remain, late by the filter's reach. The third would alias.
    late = np.ceil(10 * microphone / rate) / microphone
    times = np.arange(1, 3001) / rate - late
    expected = 9000 * sum(np.sin(2 * np.pi * share * rate * times) for share in (0.05, 0.3))
    assert abs(np.frombuffer(said[:6000], "<i2") - expected)[50:].max() < 120


def test_the_motion_sensor_is_read_by_the_clock_in_the_datas_order_and_units():
    front_end = FrontEnd(62.5, 8, 3)
    channels = {"channels": ["gyrZ", "accY", "accX"], "centres": [0, 9.7, 0.2], "gains": [20, 4, 4]}
    project, _ = written(NANO, card_for("sensors", front_end, **channels), front_end)
    assert "in m/s² and rad/s" in project.facts["notes"][0]
    compiled(
        '#include "board.hpp"\n#include "model.h"\n#include "sensor.hpp"\n'
        "int main() { float row[3]; sensorBegin(), sensorRead(row, 1);\n"
        '  printf("%f %f %f", row[0], row[1], row[2]); }',
        with_library=False,
    )
    expected = [0, 16, 32, 48, 2 * np.pi, 2 * 9.80665, 9.80665]
    assert [*map(float, output_for().split())] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("channels", "centre", "gain", "rate", "expected"),
    [
        ("x,y,z", 0.6, 26, 50, ([0, 1, 2], 1)),
        ("aX,aY,gZ", 570, 0.03, 119, ([0, 1, 5], 1000)),
        ("Acceleration z (m/s^2)", 0, 50, 50, ([2], 9.80665)),
        ("Gyroscope x (deg/s)", 0, 50, 50, ([3], 1)),
        ("x_acc,y_gyro,Z axis,z_gyr (deg/s)", 0.6, 26, 50, ([0, 4, 2, 5], 1)),
        ("x (m/s^2),y_axis", 0, 50, 50, ([0, 1], 9.80665)),
        ("x_mag", 0, 1, 50, "cannot give all"),
        ("acc_x,pressure", 0, 1, 50, "cannot give all"),
        ("acc_x,mag_x", 0, 1, 50, "cannot give all"),
        ("ax,acc_x", 0, 1, 50, "cannot give all"),
        ("ax", 0, 1, 400, "--data.rate=100"),
    ],
)
def test_channels_are_matched_to_the_boards_axes(channels, centre, gain, rate, expected):
    count = len(names := channels.split(","))
    contract = {"kind": "sensors", "front_end": asdict(FrontEnd(rate, 8, count)), "channels": names}
    contract |= {"centres": [centre] * count, "gains": [gain] * count}
    found = capture(BOARDS[NANO].kit, {"input": contract, "sure": {"events": EVENTS}}, 0)
    if isinstance(expected, str):
        assert (found.sensor, expected in found.notes[0]) == (None, True)
    else:
        assert (found.values["axes"], found.values["factors"][0]) == expected


def test_the_ring_holds_a_period_or_says_that_it_cannot():
    contract = {"kind": "sounds", "front_end": asdict(FrontEnd(16000, 160000, 1, 512, 320, 40))}
    card = {"input": contract, "sure": {"events": {"step": 100}}}
    roomy, tight = (capture(BOARDS[NANO].kit, card, spare_kb) for spare_kb in (40, 0))
    assert (roomy.values["ring_rows"], roomy.notes) == (72 * 512, [])
    assert "too little RAM" in tight.notes[0]


def fed(monkeypatch, capsys, *files):
    """What feed.py prints, with the program at the other end of its port."""
    with subprocess.Popen("./program", stdin=PIPE, stdout=PIPE, bufsize=0) as board:
        port = SimpleNamespace(write=board.stdin.write, readline=board.stdout.readline)
        serial = MagicMock()
        serial.Serial().__enter__.return_value = port
        monkeypatch.setitem(sys.modules, "serial", serial)
        monkeypatch.setattr(sys, "argv", ["feed.py", "port", *files])
        runpy.run_path("project/feed.py", run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_a_board_with_no_camera_answers_pictures_from_the_serial_port(monkeypatch, capsys):
    written("pico", card_for("pictures"))
    compiled('#include "project/main.cpp"')
    plain, answers = colours()
    for number, colour in enumerate(plain):
        Image.fromarray(np.tile(colour, (30, 20, 1))).save(f"{number}.png")
    lines = fed(monkeypatch, capsys, *(f"{number}.png" for number in range(8)))
    assert lines == [f"{number}.png: 1.50 ms: {answer}" for number, answer in enumerate(answers)]


def test_a_recording_from_the_serial_port_gives_the_streams_own_events(monkeypatch, capsys):
    written("pico", card_for("sounds", SOUND), SOUND)
    sound = np.random.default_rng(0).normal(0, 0.1, 4000) * (np.arange(4000) // 1000 % 2)
    soundfile.write("take.wav", sound, 16000, "DOUBLE")
    compiled(
        '#include <stdio.h>\n#include "model.h"\nalignas(16) char arena[MODEL_ARENA_BYTES];\n'
        "int main() { model_stream stream; model_stream_reset(&stream);\n"
        "  for (int16_t sample; fread(&sample, 2, 1, stdin);) {\n"
        "    const int event = model_stream_push(&stream, arena, &sample, 1);\n"
        "    if (event >= 0) puts(model_class_names[event]);\n  }\n}"
    )
    samples = np.pad((resample_poly(sound, 1, 2) * 32768).round(), (512, 1024)).astype("<i2")
    events = output_for(samples.tobytes()).decode().splitlines()
    compiled('#include "project/main.cpp"', with_library=False)
    assert fed(monkeypatch, capsys, "take.wav") == [f"take.wav: 1.50 ms: {e}" for e in events] != []


@pytest.mark.parametrize(("events", "lengths"), [(EVENTS, [1] * 25), (None, [8])])
def test_a_short_motion_recording_is_padded(events, lengths, monkeypatch, capsys):
    front_end, motion = FrontEnd(50.0, 8, 1), {"channels": ["ax"], "centres": [1.0], "gains": [3.0]}
    written("pico", card_for("sensors", front_end, events, **motion), front_end)
    Path("one.csv").write_text("ax\n2.5\n")
    monkeypatch.setitem(sys.modules, "serial", serial := MagicMock())
    monkeypatch.setattr(sys, "argv", ["feed.py", "port", "one.csv"])
    serial.Serial().__enter__().readline.side_effect = [b"ready\n"] + [b".\n"] * len(lengths)
    blocks = runpy.run_path("project/feed.py", run_name="__main__")["blocks"]("one.csv")
    assert [block.tolist() for block in blocks] == [[[2.5]] * length for length in lengths]
    assert capsys.readouterr().out == "one.csv: no event\n"


def test_the_room_is_that_of_the_project_and_its_runtime():
    card = card_for("values") | {"costs": {"ram_kb": 300, "flash_kb": 1}}
    assert written(NANO, card, runtime="tflm")[0].facts["notes"] == []
    card["costs"] = {"ram_kb": 1, "flash_kb": Board("esp32-s3").limits["flash_kb"] + 10}
    for keys in ({"flash_kb": 4096}, {"app_flash_kb": 4096}):
        [note] = written("esp32-s3", card, **keys)[0].facts["notes"]
        assert note.startswith("The model takes 10.0 KiB more flash")


def test_a_project_sets_up_what_its_price_assumes():
    files = written(NANO, card_for("values"))[0].files
    assert b"NRF_NVMC->ICACHECNF = 1;" in files["project/board.hpp"]
    assert b"build_unflags = -Os\nbuild_flags = -O2\n" in files["project/platformio.ini"]
    for board in ("esp32", "esp32-cam", "esp32-s3"):
        settings = written(board, card_for("values"))[0].files["project/sdkconfig.defaults"]
        assert b"FLASHMODE_QIO=y" in settings and b"FLASHFREQ_80M=y" in settings


def test_an_esp32_gets_the_runtime_that_was_priced():
    project, card = written("xiao-esp32s3-sense", card_for("sounds", SOUND), SOUND)
    assert project.facts == {
        "sdk": "esp-idf",
        "runtime": "tflm",
        "sensor": "microphone",
        "notes": [],
    }
    sources = {path.name for path in Path("project/src").glob("*.c*")}
    assert sources == {"model.cpp", *(f"model_{part}.c" for part in ("classes", "loaders", "self_test", "stream"))}  # fmt: skip
    assert f"ARENA_BYTES {card['device_arena_bytes']}\n" in Path("project/src/model.h").read_text()
    assert "static number work" in Path("project/src/model_loaders.c").read_text()
    assert "resolver.AddConv2D();" in Path("project/src/model.cpp").read_text()
    assert written("esp32-c3", card_for("pictures"))[0].facts["runtime"] == "c"


def test_the_openmv_script_crops_and_decides_as_the_library_does(capsys):
    card = card_for("pictures", shape=(6, 6, 3))
    card["sure"]["margin"] = 5
    written("openmv-h7", card)
    modules = {name: MagicMock() for name in ("csi", "image", "ml", "time")}
    modules["time"].ticks_diff.return_value = 1500
    logits = np.array([[0, 9, 4], [0, 9, 5], [-128, -128, 127]]) * card["output"]["scale"]
    modules["ml"].Model().predict.side_effect = [[row] for row in logits]
    own = vars(builtins) | {"__import__": lambda name, *_: modules[name]}
    with pytest.raises(StopIteration):
        exec(Path("project/main.py").read_text(), {"__builtins__": own})
    assert capsys.readouterr().out.splitlines() == [f"1.50 ms: {a}" for a in (CLASSES[1], "not sure", "ç")]  # fmt: skip
    assert modules["csi"].CSI().snapshot().scale.call_args.kwargs["roi"] == (40, 0, 240, 240)


def test_every_driver_and_sdk_is_written_and_a_model_past_the_room_is_told():
    motion = {"channels": ["ax"], "centres": [1.0], "gains": [30.0]}
    front_end = FrontEnd(50.0, 8, 1)
    for board in ("nicla-vision", "xiao-nrf52840-sense"):
        project, _ = written(board, card_for("sensors", front_end, None, **motion), front_end)
        assert project.facts["sensor"] == "motion sensor"
    for board in ("nicla-vision", "esp32-cam"):
        assert written(board, card_for("pictures"))[0].facts["sensor"] == "camera"
    card = card_for("values") | {"costs": {"ram_kb": 180, "flash_kb": 1}}
    [note] = written("nucleo-n657x0-q", card)[0].facts["notes"]
    assert note.startswith("The model takes 4.0 KiB more RAM than Zephyr")
    [note] = written(NANO, card_for("pictures", shape=(160, 160, 3)))[0].facts["notes"]
    assert "160x120 pixels, and enlarges them" in note
    assert Board("mine", "m4", 80, 64, 512).project(card, {}) is None
