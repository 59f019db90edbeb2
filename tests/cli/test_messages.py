from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("target: {class_path: Board, init_args: {name: }}", "target.name is empty"),
        ("data: {class_path: ImageFolder, init_args: {path: ''}}", "data.path is empty"),
        ("data: {class_path: Digits, init_args: {split_seed: }}", "data.split_seed is empty"),
        ("gate: {tau: }", "gate.tau is empty"),
        ("data: Digits\nspace:", "space is empty"),
        ("data: Digits\nseed_everything:", "seed_everything is empty"),
    ],
)
def test_an_empty_value_is_named(refusal, config, message):
    Path("mine.yaml").write_text(config)
    assert message in refusal("fit", "--config", "mine.yaml", "--max_proposals=1")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("space.widths=[8,16]", "must be [[a whole number, ...], ...], or null, not [8, 16]"),
        ("space.kernels=3", "space.kernels must be [a whole number, ...], not 3"),
        ("limits.latency_ms=20ms", "limits.latency_ms must be a number with no unit, not 20ms"),
        ('limits={"ram_kb": "3kb"}', "limits.ram_kb must be a number with no unit, not 3kb"),
    ],
)
def test_a_wrong_value_is_named_with_what_it_should_be(refusal, key, message):
    assert message in refusal("fit", "--config", "deploy", f"--{key}")
