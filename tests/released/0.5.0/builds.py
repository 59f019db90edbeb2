"""The data and the calls behind the builds in this folder. Run under release 0.5.0, it makes them."""

import hashlib
import json
from dataclasses import astuple
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

import hwnas

PEOPLE = "ann", "bob", "cy", "di", "ed"
KEYS = {"limits.macs_count": 4e4, "train.epochs": 25, "teacher": None, "cache_dir": None}
KEYS |= {"executor": "Serial", "max_evaluations": 1, "proxy.min_steps": 0}
OWN_KEYS = {"photos": {"data.size": 16}, "sounds": {"data.window_ms": 250}, "sensors": {}}


def write_data(kind):
    """People in every class, photos that need resizing, and sounds with an offset."""
    rng = np.random.default_rng(0)
    for (label, name), (who, person), take in product(
        enumerate(("low", "high")), enumerate(PEOPLE), range(4)
    ):
        (path := Path(kind, name, f"{name}_{person}_{take}")).parent.mkdir(parents=True, exist_ok=True)  # fmt: skip
        if kind == "photos":
            pixels = rng.integers(120, size=(30, 40, 3), dtype=np.uint8)
            pixels[..., label] += 100
            Image.fromarray(pixels).save(f"{path}.png")
            continue
        period = (26, 8)[label] + who
        wave = (np.arange(2000) % period * 6000 // period) + rng.integers(600, size=2000)
        if kind == "sounds":
            soundfile.write(f"{path}.wav", wave.astype(np.int16), 8000)
        else:
            rows = (f"{20 * i},{wave[i]},{wave[-i]}" for i in range(150))
            Path(f"{path}.csv").write_text("\n".join(["time_ms,ax,ay", *rows]))


def build(kind, **keys):
    return hwnas.build(kind, "nrf52840", 300, f"{kind}-run", KEYS | OWN_KEYS[kind] | keys)


def results(kind):
    export = Path(f"{kind}-run/export")
    answers = hwnas.predict(export.parent, sorted(Path(kind).glob("*/*_0.*")))
    return {
        "tflite": hashlib.sha256((export / "model.tflite").read_bytes()).hexdigest(),
        "accuracy": json.loads((export / "card.json").read_text())["accuracy_int8"],
        "answers": [" ".join(map(str, astuple(one)[1:])) for one in answers],
    }


if __name__ == "__main__":
    for kind in OWN_KEYS:
        write_data(kind)
        build(kind)
    Path("expected.json").write_text(json.dumps({k: results(k) for k in OWN_KEYS}, indent=1) + "\n")
