import json
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.work import instructions
from hwnas.backends.tflm.arena import head_bytes
from hwnas.targets import Board, Vela
from hwnas.targets.board import BOARDS
from hwnas.targets.latency import LatencyModel
from hwnas.targets.probes import choose_probes
from tests.helpers import random_architectures

RESNET_8 = Architecture.parse(
    "32x32x3 > plain16k3@8b > residual16k3+skip@8b > residual32k3s2+skip@8b > residual64k3s2+skip@8b > dense10"
)
_STEPS = "16k3 32k3s2 32k3 64k3s2 64k3 128k3s2 128k3 128k3 128k3 128k3 128k3 256k3s2 256k3"
MOBILENET = Architecture.parse(
    f"96x96x3 > plain8k3s2@8b > {' > '.join(f'separable{s}@8b' for s in _STEPS.split())} > dense2"
)


def test_the_built_in_latency_is_near_mlperf_tinys():
    board = Board("stm32l4r5zi")
    for architecture, macs, published_ms in ((RESNET_8, 12.5e6, 704.2), (MOBILENET, 7.49e6, 600.6)):
        costs = board.costs(architecture)
        assert costs["macs_count"] == pytest.approx(macs, rel=0.002)
        assert costs["latency_ms"] == pytest.approx(published_ms, rel=0.08)


def test_resnet_8_by_hand():
    assert head_bytes(lower(RESNET_8)) == 3 * 32 * 32 * 16
    assert Board().costs(RESNET_8)["scratch_kb"] == 2 * 2 * 64 * 9 / 1024


def test_limits_are_the_board_less_its_reserves():
    assert Board("NRF52840").limits == {"ram_kb": 192, "flash_kb": 832}
    own = Board("mine", "m7", 100, 64, 256, app_ram_kb=4, app_flash_kb=0, scratch_kb=0)
    assert own.limits == {"ram_kb": 60, "flash_kb": 192}
    with pytest.raises(HwnasError, match="Did you mean nrf52840"):
        Board("nrf5284")
    with pytest.raises(HwnasError, match="no room"):
        Board(app_ram_kb=96)


def test_a_rate_that_was_not_measured_is_an_error():
    with pytest.raises(HwnasError, match="'hard_swish' has not been measured on the m4"):
        instructions(Counter(hard_swish=1), "m4")
    with pytest.raises(HwnasError, match="has not been measured on the lx7"):
        CLibrary("lx7").estimate(lower(RESNET_8))


def test_the_list_of_boards(cli):
    rows = [line.split() for line in cli("boards")[1].splitlines()]
    assert ["stm32f401re", "m4", "84", "96", "512", "72", "384"] in rows
    assert sum(len(row) == 7 and row[2].isdigit() for row in rows) == len(BOARDS)


def device_ms(architecture):
    return sum(
        0.01 + 1e-5 * op.macs * (3 if op.kind == "depthwise" else 1) for op in lower(architecture)
    )


def test_calibration_from_a_sheet_as_people_save_it(cli, refusal):
    assert cli("calibrate", "probes", "--probes=16")[0] == 0
    assert len(list(Path("probes").glob("*.tflite"))) == 16
    assert "has timings for 0 probes" in refusal("calibrate", "probes")
    probes = json.loads(Path("probes/probes.json").read_text())["probes"]
    rows = [
        f"{n.upper()}.tflite;{device_ms(Architecture.parse(a)):.5f}".replace("tflite;", "|")
        .replace(".", ",")
        .replace(",|", ".tflite;")
        for n, a in probes.items()
    ]
    sheet = Path("probes/timings.csv")
    sheet.write_text("\n".join(["Bench notes", "", "Probe;Latency_ms", *rows[1:], "", "probe_00;"]))
    status, output, _ = cli("calibrate", "probes")
    assert status == 0
    assert "15 of 16 probes. Held-out error: 0.0%" in output
    board = Board(latency_model="probes/latency.json")
    for architecture in random_architectures(10):
        assert board.estimate(architecture)["latency_ms"] == pytest.approx(
            device_ms(architecture), rel=0.01
        )
    sheet.write_text("probe,latency_ms\nprobe_00,1\nprobe_77,2\n")
    assert "row 3" in refusal("calibrate", "probes")
    with pytest.raises(HwnasError, match="not a latency model"):
        Board(latency_model="probes/probes.json")


@pytest.mark.parametrize("flag", ["--ram_kb", "--flash_kb"])
def test_calibration_refuses_a_size_by_name_and_draws_no_probes(refusal, flag):
    assert f"{flag} must be above 0, not -1" in refusal("calibrate", "probes", flag, "-1")
    assert not Path("probes").exists()


def test_calibration_tells_the_bit_widths_apart():
    def unpacking_ms(architecture):
        packed = sum(op.weights for op in lower(architecture) if op.bits == 4)
        return device_ms(architecture) + 1e-3 * packed

    probes = choose_probes(30, lambda _: True)
    model = LatencyModel.fit([lower(p) for p in probes], [unpacking_ms(p) for p in probes])
    for architecture in random_architectures(10):
        assert model(lower(architecture)) == pytest.approx(unpacking_ms(architecture), rel=0.01)


@pytest.mark.skipif(not find_spec("ethosu"), reason="Vela is not installed")
def test_vela_compiles_both_bit_widths_and_a_larger_npu_is_faster():
    small = Vela("ethos-u55-32").costs(RESNET_8)
    large = Vela().costs(Architecture.parse(str(RESNET_8).replace("@8b", "@4b")))
    assert 12.5e6 / 32 < small["latency_ms"] * 500_000 < 3 * 12.5e6 / 32
    assert large["latency_ms"] < small["latency_ms"] / 2
    assert large["flash_kb"] < 0.8 * small["flash_kb"]
    assert 16 <= small["ram_kb"] <= 64
    assert np.isfinite(list(large.values())).all()


@pytest.mark.skipif(not find_spec("ethosu"), reason="Vela is not installed")
def test_vela_compiles_a_grid_head_after_relu6_and_a_pad():
    block = Block("plain", 8, stride=2, activation="relu6", padding="symmetric")
    network = Architecture((block,), TaskShape(Shape(16, 16, 3), 2, "grid"), normalizes=True)
    assert min(Vela().costs(network).values()) > 0
