"""The C library's interface on TFLite Micro, so that one program and one stream serve both."""

import re
from collections.abc import Mapping
from typing import Any

from hwnas.backends.firmware import macros, renderer
from hwnas.backends.tflm.c_source import byte_array

_WITHOUT_KERNELS = ("classes", "self_test", "stream")
_KEPT_STATE = re.compile(r"\n/\* The layers keep their state.*?int decides\);\n", re.DOTALL)
_ARENA = re.compile(r"/\* All the RAM.*?(#define \w+_ARENA_BYTES) \d+", re.DOTALL)


def interpreted_library(
    library: Mapping[str, bytes], file: bytes, card: Mapping[str, Any], name: str
) -> dict[str, bytes]:
    """An ESP-IDF component that runs a `.tflite` file, from the parts of its C `library` that need
    no kernel. The loaders keep their own scratch memory, since the arena is the interpreter's. That
    keeps no state, so the stream runs whole windows."""
    render, own = renderer(name), macros(card, name)
    kept = (f"{name}_{part}.c" for part in _WITHOUT_KERNELS)
    files = {path: library[path] for path in kept if path in library}
    array = byte_array(f"{name}_file", file)
    texts = {
        f"{name}_loaders.c": own["kind"].loader(None),
        f"{name}.cpp": render("projects/esp-idf/interpreter.cpp.j2", card=card, array=array),
    }
    sources = sorted([*files, *texts])
    texts["CMakeLists.txt"] = render("c/templates/CMakeLists.txt.j2", name=name, sources=sources)
    texts["idf_component.yml"] = 'dependencies:\n  espressif/esp-tflite-micro: "^1.4.0"\n'
    texts[f"{name}.h"] = _ARENA.sub(
        "/* The interpreter's memory. Align it to 16 bytes, and use it for nothing else. */\n"
        rf"\1 {card['device_arena_bytes']}",
        _KEPT_STATE.sub("", library[f"{name}.h"].decode()),
    )
    return files | {path: text.encode() for path, text in texts.items()}
