"""Full-size photos through an export's own loader and model, against its card.

    tools/bench loader EXPORT TEST_FOLDER

TEST_FOLDER has a folder of pictures for each class. Each becomes an RGB565 frame of its own size.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from .common import print_table


def frames(path: Path) -> dict[str, np.ndarray]:
    pixels = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    red, green, blue = np.moveaxis(pixels.astype(np.uint16), -1, 0)
    return {"rgb888": pixels, "rgb565": red >> 3 << 11 | green >> 2 << 5 | blue >> 3}


def main() -> None:
    export, test = map(Path, sys.argv[1:])
    card = json.loads((export / "card.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        sources, shared = (export / "c").glob("*.c"), f"{folder}/model.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", *sources, "-o", shared], check=True)
        library = ctypes.CDLL(shared)
    library.model_run.restype = ctypes.POINTER(ctypes.c_int8 * len(card["classes"]))
    arena, hits = ctypes.create_string_buffer(card["c"]["arena_bytes"]), {}
    for label, name in enumerate(card["classes"]):
        for path in sorted((test / name).iterdir()):
            for kind, frame in frames(path).items():
                load = getattr(library, f"model_load_{kind}")
                load(arena, frame.tobytes(), frame.shape[1], frame.shape[0])
                answer = np.argmax(library.model_run(arena).contents)
                hits.setdefault(kind, {}).setdefault(label, []).append(answer == label)
    scores = [
        np.mean(
            [*map(np.mean, each.values())]
            if "balanced" in card["metric"]
            else np.concatenate([*each.values()])
        )
        for each in hits.values()
    ]
    print_table(["Card", *hits], [[f"{score:.2%}" for score in (card["accuracy_int8"], *scores)]])


if __name__ == "__main__":
    main()
