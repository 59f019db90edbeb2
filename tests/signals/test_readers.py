import json
import shutil
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hwnas
from hwnas import HwnasError
from hwnas.data import EdgeImpulse, SensorFolder, SoundFolder
from hwnas.data.readers import is_export, reader_for
from hwnas.data.sensors.files import read_recording
from hwnas.data.signals import samples
from hwnas.data.sounds.files import clips_in
from tests.helpers import photos
from tests.signals.recordings import (
    PACES,
    motion,
    motions,
    read_sound,
    save,
    save_log,
    sounds,
    tone,
)

CLEAN = motion(1, seconds=2)


def files_by_split(data):
    splits = {"train": data.dataset.train, "validation": data.dataset.validation, "test": data.test_split}  # fmt: skip
    return [{n.partition(" at ")[0] for n in data.splits.names(*pair)} for pair in splits.items()]


def kinds(data):
    return {finding.kind for finding in data.findings}


@pytest.mark.parametrize(
    ("file", "rate", "subtype", "channels"),
    [("a.wav", 44100, "PCM_24", 2), ("a.WAV", 22050, "FLOAT", 1), ("ü.flac", 48000, "PCM_16", 3), ("a.wav", 8000, "PCM_U8", 1)],
)  # fmt: skip
def test_any_rate_depth_and_channels_give_the_same_sound(file, rate, subtype, channels):
    save(file, np.tile(tone(440, rate=rate)[:, None], channels), rate, subtype=subtype)
    found = read_sound(file, 16000)[:, 0] / 32768
    assert abs(found - tone(440, rate=16000)).max() < 0.012


def test_a_recording_is_centred_on_its_sound_and_a_long_one_loses_its_pauses():
    burst = (3000 * tone(440, 0.1)).astype(np.int16)
    short, long = np.zeros((3600, 1), np.int16), np.zeros((12000, 1), np.int16)
    short[2000:2800, 0] = long[2600:3400, 0] = long[8600:9400, 0] = burst
    [cut] = clips_in(short, 2000, keeps_pauses=False)
    assert abs(cut.start + 1000 - 2400) <= 2
    assert [cut.start for cut in clips_in(long, 2000, keeps_pauses=False)] == [2000, 8000]
    assert len(clips_in(long, 2000, keeps_pauses=True)) == 6


def test_speakers_and_recordings_stay_whole_and_background_is_nothing():
    sounds()
    save("sounds/low/long_fay_0.wav", np.tile(tone(300), 20))
    Path("sounds/low/notes.txt").write_text("x")
    save("sounds/high/empty.wav", np.zeros(0))
    data = SoundFolder("sounds", window_ms=250, group="_([a-z]+)_")
    assert data.dataset.class_names == ("high", "low", "nothing")
    assert data.dataset.train.shape == (1, 11, 40) and data.dataset.kind.quiet == [2]
    speakers = [{f.split("_")[1] for f in files if f[0] != "_"} for files in files_by_split(data)]
    assert sum(map(len, speakers)) == len(set().union(*speakers)) == 6
    assert data.splits.source.skipped.keys() == {"low/notes.txt", "high/empty.wav"}
    parts = data.dataset.train, data.dataset.validation, data.test_split
    reach = [{*map(tuple, part.spans[part.labels == 2, 1:].tolist())} for part in parts]
    assert (
        all(reach)
        and sum(map(len, reach)) == len(set().union(*reach))
        and "groups_cut" in kinds(data)
    )


def test_background_may_lie_beside_the_splits_or_elsewhere():
    sounds("data/train", background_s=0)
    shutil.copytree("data/train", "data/test")
    save("hum/a.wav", np.random.default_rng(0).normal(0, 0.01, 16000 * 9), 16000)
    named = SoundFolder("data", window_ms=250, background="hum").splits
    shutil.move("hum", "data/Background noise")
    beside = SoundFolder("data", window_ms=250).splits
    assert named.dataset.digest() == beside.dataset.digest() and not beside.source.skipped
    assert "test_leak" in {finding.kind for finding in beside.findings}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rate": 10}, "data.rate must lie"),
        ({"hop_ms": 50}, "data.hop_ms"),
        ({"bands": 500}, "data.bands must lie"),
        ({"bands": [20, 20]}, "twice"),
        ({"bands": []}, "need a value"),
        ({"frame_ms": 900}, "16 to 2,048"),
        ({"hop_ms": 0.5}, "1,024"),
        ({"background": "none"}, "there is no"),
        ({"background": "sounds/low"}, "lies in data.path"),
        ({"group": "(zzz)"}, "matches no"),
    ],
)
def test_bad_keys_for_sounds_are_named(keys, message):
    with pytest.raises(HwnasError, match=message):
        SoundFolder(sounds(takes=1), **keys).read()


def test_too_much_sound_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr(samples, "MAX_BYTES", 1000)
    monkeypatch.setattr("soundfile.SoundFile.read", None)
    with pytest.raises(HwnasError, match="the limit is"):
        SoundFolder(sounds(takes=1)).read()


def text_of(rows, separator=",", mark="."):
    return (
        "\n".join(separator.join(f"{v:g}".replace(".", mark) for v in row) for row in rows) + "\n"
    )


def with_times(times):
    return "\n".join(
        f"{t},{text_of([row])}".strip() for t, row in zip(times, CLEAN[:, 1:], strict=True)
    )


MS = CLEAN[:, 0].astype(int)
SAME_LOG = {
    "semicolons": "Time (ms);AX;AY;AZ\n" + text_of(CLEAN, ";", ","),
    "tabs and notes": "\ufeffLogger 2\nRate\t50\n\nt\tax\tay\taz\nms\tg\tg\tg\n" + text_of(CLEAN, "\t"),
    "spaces": "# time ax ay az\n".replace("# ", "") + text_of(CLEAN, " "),
    "no header": text_of(CLEAN),
    "seconds": "seconds_elapsed,ax,ay,az\n" + with_times(MS / 1000),
    "microseconds": "timestamp,ax,ay,az\n" + with_times(MS * 1000),
    "epoch": "time,ax,ay,az\n" + with_times(1_700_000_000_000_000_000 + MS * 10**6),
    "dates": "Timestamp,ax,ay,az\n" + with_times(f"2024-03-01T10:00:{t / 1000:06.3f}Z" for t in MS),
    "days since start-up": "time,ax,ay,az\n" + with_times(10**15 + MS * 10**6),
    "minutes since start-up": "time,ax,ay,az\n" + with_times(10**12 + MS * 10**6),
    "units that all differ": "time,ax,ay,az\n[ms],g,mg,m/s2\n" + text_of(CLEAN),
    "a slow start": "time,ax,ay,az\n-40,NaN,NaN,NaN\n-20,NaN,NaN,NaN\n" + text_of(CLEAN),
    "temperatures": "time,T,T1,T2\n" + text_of(CLEAN),
    "ids of labels": "time,ax,ay,az,activity,label,class_id,recordingID\n" + text_of(np.c_[CLEAN, np.ones((100, 4))]),
    "batches": "time,ax,ay,az\n" + with_times(MS // 100 * 100),
    "an index and a torn end": "id,time,ax,ay,az\n" + text_of(np.c_[range(100), CLEAN]) + "100,2000,0.",
    "a repeated header": "time,ax,ay,az\n" + text_of(CLEAN[:60]) + "\ntime,ax,ay,az\n" + text_of(CLEAN[60:]),
}  # fmt: skip


@pytest.mark.parametrize("name", SAME_LOG)
def test_a_log_as_people_save_it_reads_like_a_clean_one(name):
    Path("log.csv").write_text(SAME_LOG[name], encoding="utf-8")
    log = read_recording(Path("log.csv"), None)
    [(_, _, samples)] = log.stretches(50)
    assert log.rate == pytest.approx(50, rel=1e-4)
    np.testing.assert_allclose(samples, CLEAN[:, 1:], atol=1e-4)


def test_a_clock_with_no_title_may_repeat_a_time():
    Path("log.csv").write_text(with_times(np.where(MS == 400, 380, MS)))
    assert read_recording(Path("log.csv"), None).values.shape == (100, 3)


def test_uneven_steps_are_resampled_and_no_stretch_spans_a_gap_or_a_restart():
    times = np.r_[0, np.cumsum(np.random.default_rng(0).uniform(12, 28, 299))]
    times[100:] += 5000
    times[200:] -= times[200]
    log = read_recording(save_log("a.csv", np.c_[times, times / 1000], "time_ms,ramp"), None)
    stretches = [samples[:, 0] for _, _, samples in log.stretches(50)]
    assert [part[0] for part in stretches] == pytest.approx(times[::100] / 1000)
    assert all(np.allclose(np.diff(part), 0.02, atol=1e-5) for part in stretches)


def test_a_faster_log_is_filtered_before_it_is_thinned():
    times = np.arange(2000) / 500
    rows = np.c_[times, np.sin(2 * np.pi * times) + np.sin(2 * np.pi * 52 * times)]
    [(_, _, samples)] = read_recording(save_log("a.csv", rows, "time,a"), None).stretches(50)
    assert abs(samples[:, 0] - np.sin(2 * np.pi * times[::10]))[10:-10].max() < 0.02


def test_columns_are_matched_by_name_and_a_missing_one_is_named():
    clean = SensorFolder(motions()).splits
    rows = motion(1, seed=10)
    save_log("motions/slow/0.csv", rows[:, [3, 0, 2, 1]], "A_Z,Time,a y,ax")
    data = SensorFolder("motions")
    assert data.dataset.digest() == clean.dataset.digest() and "reordered" in kinds(data)
    assert sum(map(len, files_by_split(data))) == 18
    assert SensorFolder("motions", columns=["az", "ax"]).dataset.train.shape == (1, 125, 2)
    save_log("motions/slow/0.csv", rows[:, :3], "time,ax,ay")
    with pytest.raises(HwnasError, match=r"slow/0\.csv lacks the column az"):
        SensorFolder("motions").read()


@pytest.mark.parametrize("place", ["{name}/{person}/{take}.txt", "{person}/{name}{take}.csv"])
def test_peoples_folders_stay_whole_beside_a_column_of_labels(place):
    people = "ann", "bob", "cy", "di", "ed"
    for seed, (name, person, take) in enumerate(product(PACES, people, range(2))):
        rows = [[*row, name] for row in motion(PACES[name], 3, seed=seed).tolist()]
        save_log(
            "logs/" + place.format(name=name, person=person, take=take), rows, "time,ax,ay,az,label"
        )
    assert reader_for(Path("logs")) == "SensorFolder"
    homes = [
        {Path(file).parent for file in files} for files in files_by_split(SensorFolder("logs"))
    ]
    assert sum(map(len, homes)) == len(set().union(*homes))


def test_a_reader_takes_the_current_folder(monkeypatch):
    export_of("json")
    monkeypatch.chdir(motions())
    assert SensorFolder(".").read().class_names == ("fast", "idle", "slow")
    monkeypatch.chdir("../export")
    assert not EdgeImpulse(".").read().skipped


def test_a_class_of_one_recording_loses_its_pauses_too():
    sounds(background_s=0)
    save("sounds/bark/all.wav", np.tile(np.r_[tone(700, 0.25), np.zeros(4000)], 5))
    source = SoundFolder("sounds", window_ms=250).read()
    assert np.count_nonzero(source.train.labels == source.class_names.index("bark")) == 5


def test_the_parts_of_an_exported_sound_stay_together():
    for name, take, part in product(("low", "high"), range(4), range(3)):
        save(
            f"export/training/{name}.{take}x.s{part}.wav",
            tone(200 + 50 * take + part + 99 * len(name)),
        )
    assert len({*EdgeImpulse("export").read().keys}) == 8


def test_one_file_with_a_column_of_labels_is_split_by_stretches():
    rows = [[*row[1:], name] for name, pace in PACES.items() for row in motion(pace, 30).tolist()]
    rows[700][3], rows[10][3] = "", "IDLE"
    save_log("all.csv", rows, "ax,ay,az,Activity")
    with pytest.raises(HwnasError, match=r"Set --data\.rate"):
        hwnas.inspect("all.csv")
    found = hwnas.inspect("all.csv", {"data.rate": 50, "data.window_ms": 1000})
    assert (found.reader, found.kind, found.classes) == (
        "SensorFolder",
        "sensors",
        ("fast", "idle", "slow"),
    )
    assert sum(counts["idle"] for counts in found.counts.values()) == 29
    assert "groups_cut" in {finding.kind for finding in found.findings}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,ax,ay,az\n" + text_of(CLEAN[:70]) + "1400,1,oops,3\n", r"row 72.*'oops'"),
        ("time,ax,ay,az\n0,#DIV/0!,1,2\n" + text_of(CLEAN[1:]), r"row 2.*'#DIV/0!'"),
        ("time,ax,ay,az\n" + with_times(range(100)), "does not tell its unit"),
        ("time,ax,ax,az\n" + text_of(CLEAN), "2 columns named 'ax'"),
        ("ax,ay,az\n" + text_of(CLEAN[:, 1:]), "no column of rising times"),
    ],
    ids=range(5),
)
def test_an_ambiguous_log_is_refused_with_the_reason(text, message):
    Path(motions(), "slow", "0.csv").write_text(text)
    with pytest.raises(HwnasError, match=message):
        SensorFolder("motions").read()


def export_of(kind, labels=True):
    files = []
    for number in range(24):
        split, (name, pace) = (
            "testing" if number >= 18 else "training",
            [*PACES.items()][number % 3],
        )
        stem = f"export/{split}/{name}.{kind}.{number}x.ingestion-1"
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        if kind == "jpg":
            pixels = np.random.default_rng(number).integers(255, size=(9, 9, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(path := f"{stem}.jpg")
        elif kind == "wav" and number % 2:
            save(path := f"{stem}.wav", tone(200 + 300 * pace + number))
        else:
            sensors, values = (
                [{"name": f"acc{a}", "units": "g"} for a in "XYZ"],
                motion(pace, seed=number)[:, 1:],
            )
            if kind == "wav":
                sensors, values = (
                    [{"name": "audio", "units": "wav"}],
                    9000 * tone(200 + 300 * pace + number),
                )
            payload = {
                "interval_ms": 20 if kind == "json" else 0.125,
                "sensors": sensors,
                "values": values.tolist(),
            }
            Path(path := f"{stem}.json").write_text(json.dumps({"payload": payload}))
        label = {"type": "label", "label": name.upper()}
        files.append({"path": path.removeprefix("export/"), "category": split, "label": label})
    Path("export/README.txt").write_text("An export")
    if labels:
        Path("export/info.labels").write_text(json.dumps({"version": 1, "files": files}))
    return shutil.make_archive("export", "zip", "export")  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "found"), [("json", "sensors"), ("wav", "sounds"), ("jpg", "pictures")]
)
@pytest.mark.parametrize("labels", [True, False])
def test_an_edge_impulse_export_of_any_kind(kind, found, labels):
    zipped, folder = hwnas.inspect(export_of(kind, labels)), hwnas.inspect("export")
    assert zipped == folder and (folder.reader, folder.kind) == ("EdgeImpulse", found)
    assert folder.classes == tuple(sorted(name.upper() if labels else name for name in PACES))
    assert folder.groups["test"] == 6 and not folder.skipped


def test_an_export_names_what_it_cannot_use():
    export_of("json")
    first, second, *_ = Path("export/training").iterdir()
    first.write_text('{"payload": {"values": [[1], [2, 3]]}}')
    second.unlink()
    assert sorted(EdgeImpulse("export").read().skipped.values()) == [
        "in info.labels, but missing", "not a recording in Edge Impulse's JSON",
    ]  # fmt: skip
    with pytest.raises(HwnasError, match=r"holds sensors, which take no data\.bands"):
        EdgeImpulse("export", bands=20).read()
    Path("export/info.labels").write_text("[")
    with pytest.raises(HwnasError, match="Remove it"):
        EdgeImpulse("export").read()


def test_the_reader_follows_from_the_files():
    photos()
    Path("photos/labels.csv").write_text("file,label\n0.JPG,a\n1,b\n")
    with zipfile.ZipFile("sounds.zip", "w") as archive:
        archive.writestr("a/1.WAV", "")
    names = "photos", "photos/labels.csv", "sounds.zip", motions(), "motions/idle/0.csv"
    assert [reader_for(Path(name)) for name in names] == [
        "ImageFolder", "ImageFolder", "SoundFolder", "SensorFolder", "SensorFolder",
    ]  # fmt: skip


def test_pictures_with_dots_in_their_names_and_a_sheet_are_no_export():
    names = [f"training/{kind}.{number}.jpg" for kind in ("a", "b") for number in range(3)]
    assert is_export(names) and not is_export([*names, "labels.csv"]) and not is_export(names[:3])


def test_the_real_export_of_gestures(shared_data):
    found = hwnas.inspect(shared_data / "sensors/gestures_edge_impulse.zip")
    assert (found.shape, found.groups["test"], len(found.classes)) == ((1, 260, 3), 24, 4)
