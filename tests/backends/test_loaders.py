"""The loaders against the preparation of training, which is Pillow's."""

import subprocess

import numpy as np
import pytest
from PIL import Image

from hwnas.architecture import Shape
from hwnas.backends import resizing
from hwnas.backends.c.toolchain import built
from hwnas.backends.firmware import source
from hwnas.data.pictures.decoding import decode
from tests.backends.firmware import SANITIZED, STRICT, needs, needs_emulator

pytestmark = needs("gcc")
HEADER = """#include <stdint.h>
#define MODEL_INPUT_HEIGHT {0}
#define MODEL_INPUT_WIDTH {1}
#define MODEL_INPUT_CHANNELS {2}
#define MODEL_INPUT_CROPS {crops}
#define MODEL_INPUT_SCALE 0.25f
#define MODEL_INPUT_ZERO_POINT (-3)
#define MODEL_CLASSES ({0} * {1} * {2})
#define MODEL_INPUT_BYTES {size}
#define MODEL_ARENA_BYTES (MODEL_INPUT_BYTES + MODEL_CLASSES)
#define MODEL_INPUT_OF(arena) ((int8_t *)(arena) + MODEL_INPUT_BYTES)
void model_load_values(void *, const float *);
void model_load_{format}(void *, const {element} *{sides});
static inline int8_t *model_input(void *arena) {{ return (int8_t *)arena; }}
static inline int model_self_test(void *arena) {{ return !arena; }}
static inline const int8_t *model_run(void *arena) {{
  model_load_{format}(arena, (const {element} *)arena{arguments});
  return MODEL_INPUT_OF(arena);
}}
"""
FORMATS = "rgb888", "bgr888", "rgb565", "rgb565_be", "yuv422", "uyvy", "grey"
ANY_SHAPE = """#include <stdio.h>
#include <stdlib.h>
static int given[8];
#define MODEL_INPUT_HEIGHT given[0]
#define MODEL_INPUT_WIDTH given[1]
#define MODEL_INPUT_CHANNELS given[2]
#define MODEL_INPUT_CROPS given[3]
#define MODEL_INPUT_OF(to) (signed char *)(to)
#include "loader.c"
int main(int count, char **words) {
  void (*const loaders[])(void *, const unsigned char *, int, int) = {%s};
  for (int i = 1; i < count; ++i) given[i - 1] = atoi(words[i]);
  const size_t bytes = (size_t)given[7], outputs = (size_t)(given[0] * given[1] * given[2]);
  unsigned char *frame = malloc(bytes), *input = malloc(outputs);
  if (fread(frame, bytes, 1, stdin)) loaders[given[4]](input, frame, given[5], given[6]);
  fwrite(input, outputs, 1, stdout), free(frame), free(input);
}
"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Runs a picture loader. The input's shape is a variable here, so it is compiled once."""
    folder = tmp_path_factory.mktemp("loaders")
    (folder / "model.h").touch()
    (folder / "loader.c").write_text(source("firmware/pictures.c"))
    (folder / "main.c").write_text(ANY_SHAPE % ", ".join(f"model_load_{one}" for one in FORMATS))
    subprocess.check_call([*SANITIZED, "main.c", "-o", "load"], cwd=folder)

    def run(frame, format, shape, resize="stretch", sides=None):
        height, width = sides or frame.shape[:2]
        given = *shape, int(resize == "center_crop"), FORMATS.index(format), width, height, frame.nbytes  # fmt: skip
        found = subprocess.check_output([folder / "load", *map(str, given)], input=frame.tobytes())
        return np.frombuffer(found, np.int8).reshape(shape).astype(int)

    return run


def in_the_harness(frame, format, shape, core=None):
    """The harness runs the loader in the model's place."""
    is_picture, (height, width) = format != "values", (*frame.shape, 0)[:2]
    header = HEADER.format(
        *shape, crops=0, size=frame.nbytes, format=format,
        element="unsigned char" if is_picture else "float", sides=", int, int" * is_picture,
        arguments=f", {width}, {height}" * is_picture,
    )  # fmt: skip
    code = source(f"firmware/{'pictures' if is_picture else 'values'}.c")
    inputs = np.frombuffer(frame.tobytes(), np.int8)[None]
    with built({"model.h": header.encode(), "loader.c": code.encode()}) as build:
        found = build.emulated(inputs, core, *STRICT).outputs if core else build.on_host(inputs, SANITIZED)  # fmt: skip
    return found.reshape(shape).astype(int)


def scene(height, width):
    rng = np.random.default_rng(0)
    blobs = Image.fromarray(rng.integers(256, size=(7, 9, 3), dtype=np.uint8))
    smooth = np.asarray(blobs.resize((width, height), Image.Resampling.NEAREST))
    return (smooth + rng.normal(0, 25, smooth.shape)).clip(0, 255).astype(np.uint8)


def prepared(pixels, shape, resize, tmp_path):
    Image.fromarray(pixels).save(path := tmp_path / "frame.png", compress_level=0)
    return decode(path, Shape(*shape), resize).reshape(shape).astype(int) - 128


@pytest.mark.parametrize("resize", ["stretch", "center_crop"])
@pytest.mark.parametrize(
    ("frame", "shape"),
    [
        ((240, 320), (32, 32, 3)),
        ((97, 41), (24, 33, 1)),
        ((5, 7), (16, 12, 3)),
        ((1, 1), (3, 2, 3)),
        ((1200, 1600), (3, 4, 3)),
    ],
)
def test_a_frame_of_any_size_is_prepared_as_in_training(loaded, frame, shape, resize, tmp_path):
    pixels = scene(*frame)
    errors = loaded(pixels, "rgb888", shape, resize) - prepared(pixels, shape, resize, tmp_path)
    assert abs(errors).max() <= 1 + (shape[2] == 1)  # Pillow rounds after each of its passes
    assert abs(errors.mean()) < 0.35


@pytest.mark.parametrize(
    ("frame", "shape", "resize"),
    [
        ((192, 256, 3), (54, 72, 3), "stretch"),
        ((97, 41, 3), (24, 33, 1), "center_crop"),
        ((5, 7, 1), (16, 12, 3), "center_crop"),
        ((1200, 1600, 1), (3, 4, 1), "stretch"),
        ((9, 3301, 3), (20, 2, 3), "stretch"),
        ((700, 6, 3), (1, 17, 3), "stretch"),
    ],
)
def test_the_twin_gives_the_same_pixels(loaded, frame, shape, resize):
    pixels = np.ascontiguousarray(scene(*frame[:2])[..., : frame[2]])
    twin = resizing.loaded(pixels, Shape(*shape), crops=resize == "center_crop")
    in_c = loaded(pixels, "rgb888" if frame[2] == 3 else "grey", shape, resize)
    np.testing.assert_array_equal(in_c + 128, twin)


def test_a_frame_of_the_inputs_own_size_is_copied(loaded):
    pixels = scene(9, 11)
    np.testing.assert_array_equal(loaded(pixels, "rgb888", (9, 11, 3)), pixels.astype(int) - 128)


def test_grey_frames_and_both_orders_of_rgb565(loaded, tmp_path):
    pixels, shape = scene(60, 80), (12, 16, 3)
    fields = pixels.astype(np.uint16) >> np.array([3, 2, 3], np.uint16)
    packed = fields[..., 0] << 11 | fields[..., 1] << 5 | fields[..., 2]
    seen = np.round(fields / [31, 63, 31] * 255).astype(np.uint8)
    for format, order in (("rgb565", "<u2"), ("rgb565_be", ">u2")):
        found = loaded(packed.astype(order), format, shape)
        assert abs(found - prepared(seen, shape, "stretch", tmp_path)).max() <= 1
    grey = pixels[..., 0].copy()
    assert abs(loaded(grey, "grey", shape) - prepared(grey, shape, "stretch", tmp_path)).max() <= 1


@pytest.mark.parametrize("shape", [(12, 15, 3), (12, 15, 1)])
def test_bgr_and_both_orders_of_yuv422(loaded, shape):
    pixels = scene(60, 80).repeat(2, axis=1)  # so that sharing U and V loses nothing
    twin = resizing.loaded(pixels, Shape(*shape), crops=True).astype(int) - 128
    found = loaded(pixels[..., ::-1].copy(), "bgr888", shape, "center_crop")
    np.testing.assert_array_equal(found, twin)
    yuv = np.asarray(Image.fromarray(pixels).convert("YCbCr"))
    chroma = yuv[:, ::2, 1:].reshape(60, 160)
    format, planes = ("yuv422", [yuv[..., 0], chroma]) if shape[2] == 1 else ("uyvy", [chroma, yuv[..., 0]])  # fmt: skip
    found = loaded(np.stack(planes, axis=2), format, shape, "center_crop")
    assert abs(found - twin).max() <= 3  # Pillow rounds Y, U and V down


def test_pure_colours_in_yuv422_and_a_frame_of_odd_width(loaded):
    red_and_blue = np.array([[[76, 85], [76, 255], [29, 255], [29, 107]]], np.uint8)
    found = loaded(red_and_blue, "yuv422", (1, 4, 3))[0] + 128
    assert abs(found - np.repeat([[255, 0, 0], [0, 0, 255]], 2, axis=0)).max() <= 1
    assert (loaded(red_and_blue[:, :3], "yuv422", (1, 4, 3)) == -128).all()


@pytest.mark.parametrize("sides", [(0, 5), (5, -1), (9000, 1)])
def test_an_impossible_frame_loads_as_black(loaded, sides):
    assert (loaded(scene(2, 2), "rgb888", (3, 3, 3), sides=sides) == -128).all()


@needs_emulator
@pytest.mark.parametrize(("core", "frame", "shape"), [("m4", (600, 8000), (1, 2, 1)), ("m0plus", (50, 37), (8, 9, 3))])  # fmt: skip
def test_a_32_bit_core_gives_what_the_host_does(loaded, core, frame, shape):
    pixels = (255 - scene(*frame)[..., 0] // 64).astype(np.uint8)[: 3_000_000 // frame[1]]
    np.testing.assert_array_equal(in_the_harness(pixels, "grey", shape, core), loaded(pixels, "grey", shape))  # fmt: skip


def test_values_are_rounded_as_in_training():
    values = np.array([0, 0.125, 0.375, -0.125, -0.375, 0.3, 1e9, -1e9, np.nan, 32.4], np.float32)
    found = in_the_harness(values, "values", (1, 10, 1)).ravel().tolist()
    assert found == [-3, -3, -1, -3, -5, -2, 127, -128, -128, 127]
