"""Sound files as recorders really save them, read in blocks."""

import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import hwnas
from hwnas import HwnasError
from hwnas.architecture import FrontEnd
from hwnas.data import SoundFolder
from hwnas.data.augmentation import Augmentation
from hwnas.data.signals import kind, samples
from hwnas.data.signals.kind import pieces_of
from hwnas.data.signals.listening import decided_windows
from hwnas.data.sounds import files as sound_files
from hwnas.data.sounds.files import SoundOpener, as_pcm
from hwnas.data.sounds.kind import Sounds
from tests.signals.recordings import read_sound, save, sounds, tone

WORD = as_pcm(32768 * tone(440) + np.random.default_rng(0).normal(0, 30, 1600))
M4A = b"\0\0\0\x1cftypM4A " + bytes(200)


def clean():
    return read_sound(save("clean.wav", WORD), 8000)


def whole(sound, rate):
    return np.concatenate([*sound.blocks(rate)])[:, 0]


@pytest.mark.parametrize(("own", "up", "down"), [(44100, 160, 441), (48000, 1, 3), (8000, 2, 1), (11025, 640, 441), (16000, 1, 1)])  # fmt: skip
@pytest.mark.parametrize("length", [5, 1323, 4001])
def test_blocks_give_the_samples_of_resampling_at_once(monkeypatch, own, up, down, length):
    monkeypatch.setattr(sound_files, "BLOCK_FRAMES", 500)
    save("a.wav", np.random.default_rng(length).normal(0, 0.2, (length, 2)), own)
    mono = soundfile.read("a.wav", dtype="float32")[0].mean(axis=1)
    wanted = as_pcm(32768 * resample_poly(mono, up, down))
    np.testing.assert_array_equal(
        whole(SoundOpener(as_in_0_5=True).sound("a.wav", 16000), 16000), wanted
    )


@pytest.mark.parametrize("channels", [1, 2])
def test_a_plain_clip_is_read_as_libsndfile_reads_it(channels):
    samples = np.random.default_rng(0).integers(-32768, 32768, (99, channels), np.int16)
    rate, frames = sound_files.plain_clip(save("a.wav", samples, 11025))
    assert rate == 11025 and (frames / 32768 == soundfile.read("a.wav", always_2d=True)[0]).all()
    assert sound_files.plain_clip(save("b.wav", samples, subtype="PCM_24")) is None


def test_samples_on_disk_give_the_same_examples(monkeypatch):
    save(f"{sounds(takes=1)}/low/long.wav", np.tile(np.r_[tone(300), np.zeros(3000)], 4))
    wanted = SoundFolder("sounds", window_ms=250).dataset.digest()
    monkeypatch.setattr(samples, "IN_MEMORY_SAMPLES", 0)
    monkeypatch.setattr(samples, "BLOCK_SAMPLES", 900)
    monkeypatch.setattr(sound_files, "BLOCK_FRAMES", 700)
    dataset = SoundFolder("sounds", window_ms=250).dataset
    assert dataset.digest() == wanted and not isinstance(dataset.kind.recorded, np.ndarray)


@pytest.mark.parametrize(
    ("length", "step"), [(2000, 2), (9000, 1), (9535, 3), (9536, 3), (20000, 30)]
)
def test_the_pieces_of_a_stream_have_the_decisions_of_the_whole(monkeypatch, length, step):
    monkeypatch.setattr(kind, "PIECE_DECISIONS", 4)
    front_end = FrontEnd(8000, 2000, 1, 256, 160, 10)
    stream = as_pcm(np.random.default_rng(0).normal(0, 3000, (length, 1)))

    def windows(part):
        return decided_windows(Sounds([front_end], part), part, front_end.row, step).images()

    pieces = pieces_of(np.array_split(stream, 7), front_end, step)
    np.testing.assert_array_equal(np.concatenate([*map(windows, pieces)]), windows(stream))


@pytest.mark.parametrize("title", [b"", b"ID3\3\0\0\0\0\1\2" + bytes(130)], ids=["bare", "titled"])
@pytest.mark.parametrize("order", [1, -1], ids=["quiet first", "loud first"])
def test_an_mp3_with_no_tag_is_read_to_its_end_and_no_further(monkeypatch, order, title):
    noise = np.random.default_rng(0).normal(0, 0.2, 16000)
    options = {"bitrate_mode": "VARIABLE", "compression_level": 0.2}
    data = Path(
        save("a.mp3", np.r_[np.zeros(32000), noise][::order], 16000, **options)
    ).read_bytes()
    Path("b.mp3").write_bytes(title + data[data.index(data[:2], data.index(b"Xing")) :])
    found = read_sound("b.mp3", 16000)
    assert 3 <= SoundOpener().rate_and_seconds("b.mp3")[1] == len(found) / 16000 < 3.2
    monkeypatch.setattr(sound_files, "BLOCK_FRAMES", 5000)
    np.testing.assert_array_equal(read_sound("b.mp3", 16000), found)


@pytest.mark.parametrize(("riff", "size"), [(0, 0), (36, 0), (1036, 1000), (2**32 - 1, 2**32 - 1), (10**7, 10**7)])  # fmt: skip
def test_a_wav_whose_header_has_the_wrong_size(riff, size):
    wanted, data = clean(), bytearray(Path("clean.wav").read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", riff), struct.pack("<I", size)
    Path("a.wav").write_bytes(data)
    np.testing.assert_array_equal(read_sound("a.wav", 8000), wanted)


@pytest.mark.parametrize("after", [b"LIST" + struct.pack("<I", 2000), b"ID3\3\0\0\0\0", b""])
def test_what_follows_the_samples_of_a_wav_is_no_sound(after):
    wanted = clean()
    Path("a.wav").write_bytes(Path("clean.wav").read_bytes() + after + bytes(2000))
    np.testing.assert_array_equal(read_sound("a.wav", 8000), wanted)


@pytest.mark.parametrize("scale", [2**-15, 1, 2**8, 2**16])
@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
def test_floats_at_the_scale_of_integers(scale, subtype):
    save("a.wav", WORD * float(scale), subtype=subtype)
    np.testing.assert_array_equal(read_sound("a.wav", 8000), clean())


def test_floats_a_little_past_one_keep_their_scale():
    save("a.wav", tone(440, level=1.5), subtype="FLOAT")
    assert (
        abs(read_sound("a.wav", 8000)[:, 0] / 32768 - tone(440, level=1.5).clip(-1, 1)).max() < 0.01
    )


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (1, 0), (0, 1), (1, -1, 0, 1)])
def test_channels_in_anti_phase_or_dead_give_the_sound_of_one(signs):
    save("a.wav", WORD[:, None] * np.array(signs, np.int16))
    np.testing.assert_array_equal(read_sound("a.wav", 8000), clean())


@pytest.mark.parametrize("rate", [8000, 16000])
def test_an_offset_changes_no_feature(rate):
    def read(offset):
        for number in range(8):
            save(f"{offset}/{number % 2}/{number}.wav", WORD[number * 50 :] // 30 + offset)
        split = SoundFolder(str(offset), rate=rate, window_ms=400).read().train
        varied = split.kind.varied(split, np.arange(8), Augmentation(), np.random.default_rng(0))
        return split.images(), varied

    np.testing.assert_array_equal(read(6500), read(0))


def test_an_earlier_release_keeps_its_reading():
    save("a.wav", np.c_[WORD + 99, WORD * 0])
    wanted = as_pcm((WORD + 99) / 2)
    np.testing.assert_array_equal(
        whole(SoundOpener(as_in_0_5=True).sound("a.wav", 8000), 8000), wanted
    )


@pytest.mark.parametrize("name", ["a.m4a", "a.AAC", "a.wma", "a.3gp", "a.amr", "a.webm", "a.wav"])
def test_a_file_in_another_format_gets_the_command_that_converts_it(name):
    Path(sounds(takes=1, background_s=0), "low", name).write_bytes(M4A)
    why = SoundFolder("sounds", window_ms=250).read().skipped[f"low/{name}"]
    assert f"ffmpeg -i IN.{name[2:].lower()} OUT.wav" in why


@pytest.mark.parametrize("suffix", ["m4a", "aac", "amr", "webm"])
def test_a_class_or_a_folder_in_another_format_is_refused(suffix):
    for folder in ("phone/a", "phone/b", f"{sounds(takes=1)}/c"):
        Path(folder).mkdir(parents=True)
        Path(folder, f"1.{suffix}").write_bytes(M4A)
    for folder in ("phone", "sounds"):
        with pytest.raises(HwnasError, match="ffmpeg -i"):
            hwnas.inspect(folder)


def noises_at(**rates):
    """Classes of the same noise, each with a file for each of its rates."""
    rng = np.random.default_rng(0)
    for name, own in rates.items():
        for number, rate in enumerate(own):
            save(f"data/{name}/{number}.wav", rng.normal(0, 0.1, rate // 4), rate)
    return "data"


def test_the_rate_drops_to_that_of_a_class():
    source = SoundFolder(noises_at(a=[16000] * 9, b=[8000] * 4), window_ms=250).read()
    assert source.train.kind.front_ends[0].rate == 8000 and len(source.train) == 13
    assert ["read at 8,000 Hz" in finding.text for finding in source.findings] == [True]


@pytest.mark.parametrize("rate", [None, 16000])
def test_a_few_files_at_a_low_rate_are_left_out(rate):
    data = noises_at(a=[16000] * 9, b=[8000, 15625, *[44100] * 5])
    source = SoundFolder(data, rate, window_ms=250).read()
    assert source.train.kind.front_ends[0].rate == 16000 and [*source.skipped] == ["b/0.wav"]
    assert [finding.cases for finding in source.findings] == [[["b/0.wav"]]]


def test_at_a_given_rate_no_class_keeps_bands_that_another_lacks():
    def gap(reader):
        split = SoundFolder("data", 16000, window_ms=250, reader=reader).read().train
        a, b = (split.images()[split.labels == label].mean(axis=(0, 1, 2)) for label in (0, 1))
        return np.ptp(a - b)

    noises_at(a=[16000] * 9, b=[8000] * 9)
    assert gap(None) < 25 and gap("0.5") > 80


def test_low_files_that_tell_no_class_cost_the_others_nothing():
    data = noises_at(a=[16000, 8000] * 3, b=[8000, 16000] * 3)
    now, before = (SoundFolder(data, 16000, 250, reader=one).read() for one in (None, "0.5"))
    assert abs(now.train.images() - before.train.images().astype(int)).mean() < 1
