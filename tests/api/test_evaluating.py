"""`evaluate` and the comparison of models, on stored runs and on one tiny build of sounds."""

import csv
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest, chi2

import hwnas
from hwnas.pipeline.evaluating.advice import doubling_gain, judged, to_collect
from hwnas.pipeline.evaluating.comparing import flip_chance
from hwnas.pipeline.other_data.seen import Seen
from hwnas.runs.scores import rate_interval
from tests.building.conftest import QUICK, machine  # noqa: F401
from tests.helpers import ROOT, assert_agrees
from tests.signals.recordings import save, save_log, sounds, tone

pytestmark = pytest.mark.usefixtures("no_emulator")
STORED = ROOT / "tests/released/0.5.0"


def stored(kind):
    """A run of release 0.5.0, with its data beside it."""
    runpy.run_path(STORED / "builds.py")["write_data"](kind)
    return Path(shutil.copytree(STORED / f"{kind}-run", f"{kind}-run"))


def new_photos(folder, colour, count):
    """Named like the run's own. The class `low` is red, and `high` is green."""
    rng = np.random.default_rng([*folder.encode(), colour, count])
    Path(folder).mkdir(parents=True, exist_ok=True)
    for _ in range(count):
        pixels = rng.integers(120, size=(30, 40, 3), dtype=np.uint8)
        pixels[..., colour] += 100
        name = f"{Path(folder).name}_ann_{len([*Path(folder).iterdir()])}.png"
        Image.fromarray(pixels).save(Path(folder, name))


def test_photos_with_copies_other_layouts_and_no_training_data(cli, refusal):
    run = stored("photos")
    own, winner = hwnas.evaluate(run, "photos"), hwnas.Run(run).winner
    assert (own.score, own.examples) == (winner.test_int8, winner.test_images)
    seen = json.loads(next(run.glob("trained/*/examples.json")).read_text())["train"]
    new_photos("new/low", 0, 20), new_photos("new/HIGH", 1, 17), new_photos("new/HIGH", 0, 3)
    shutil.copy(f"photos/{seen[0][1]}", "new/low/renamed.png")
    Image.open(f"photos/{seen[1][1]}").resize((80, 60)).save("new/low/resized.jpg", quality=95)
    Path("new/low/notes.txt").write_text("no picture")
    shutil.rmtree("photos")

    found = json.loads(cli("evaluate", run, "new", "--json")[1])
    assert (found["score"], found["examples"], found["left_out"]) == (37 / 40, 40, 2)
    assert found["interval"] == pytest.approx(binomtest(37, 40).proportion_ci(), abs=1e-6)
    assert found["confusions"] == [{"label": "high", "answer": "low", "count": 3}]
    assert "notes.txt" in " ".join(found["notes"])
    page = Path(found["page"]).read_text()
    assert all(f"HIGH/HIGH_ann_{n}.png" in page for n in (17, 18, 19)) and "<img" in page

    one = hwnas.evaluate(run, "new/HIGH")
    assert (one.score, one.examples) == (17 / 20, 20) and "lacks 'low'" in repr(one)
    Path("new/test.csv").write_text("file,label\nlow/low_ann_0.png,low\nlow/low_ann_1.png,high\n")
    assert hwnas.evaluate(run, "new/test.csv").score == 0.5
    Path("new/test.csv").unlink()
    assert "would say nothing of the other" in refusal("evaluate", run, "new/HIGH", "--calibrate")
    Path("mine.html").write_text("mine")
    assert "not a page that hwnas" in refusal("evaluate", run, "new", "--out=mine.html")
    new_photos("loose", 0, 2), new_photos("new/blue", 2, 1), sounds(takes=1)
    assert "needs a folder for each class" in refusal("evaluate", run, "loose")
    assert "does not know the class 'blue'" in refusal("evaluate", run, "new")
    assert "holds sounds, and this model reads pictures" in refusal("evaluate", run, "sounds")
    Path("only/low").mkdir(parents=True)
    shutil.copy("new/low/resized.jpg", "only/low")
    assert "Give it new data" in refusal("evaluate", run, "only")


def test_suggested_files_are_new_and_unlike_each_other(cli):
    run = stored("photos")
    new_photos("pool/red", 0, 12), new_photos("pool/green", 1, 3)
    shutil.copytree("photos/high", "pool/labelled")
    shutil.copy("pool/red/red_ann_0.png", "pool/red/twin.png")
    status, output, errors = cli("suggest", run, "pool", "--count=2")
    assert (status, [Path(line).parent.name for line in output.split()]) == (0, ["red", "green"])
    assert "Left out 21 copies" in errors


def test_a_recalibrated_promise_serves_export_predict_and_the_report(cli, refusal):
    run = stored("photos")
    new_photos("new/low", 0, 40), new_photos("new/high", 1, 40)
    promise = hwnas.evaluate(run, "new", {"sure.error": 0.05}, calibrate=True).promise
    assert (promise["guaranteed"], promise["error"], promise["examples"]) == (True, 0.05, 80)
    card = hwnas.export(run).card
    assert card["sure"] == promise and card["recalibrated"] == {"data": "new", "examples": 80}
    assert "80 held-out examples of new data" in " ".join(
        (run / "export/c/model.h").read_text().replace("*", "").split()
    )
    assert "recalibrated on 80 examples" in cli("predict", run, "new/low")[1]
    assert "recalibrated on 80 examples" in hwnas.report(run).read_text()
    assert "at most 20% of the sure" in cli("predict", run, "new/low", "--sure.error=0.2")[1]
    assert "calibrated on 80 of these examples" in repr(hwnas.evaluate(run, "new"))
    assert "own test examples" in refusal("evaluate", run, "photos", "--calibrate")
    new_photos("few/low", 0, 2), new_photos("few/high", 1, 2)
    assert "keeps the one that it has" in refusal("evaluate", run, "few", "--calibrate")
    assert len([*run.glob("evaluations/*")]) == 1
    Path("new/low/low_ann_0.png").unlink()
    assert "has changed since" in refusal("export", run, "--sure.error=0.2")


def test_arrays_agree_with_the_export_and_load_no_torch(trained, searched, refusal):
    data, card = np.load(searched / "data.npz"), hwnas.export(trained).card
    found = hwnas.evaluate(trained, searched / "data.npz")
    assert (found.score, found.examples) == (card["accuracy_int8"], card["test_images"])
    assert found.doubling == doubling_gain(
        found.score, Seen.read(trained, hwnas.Run(trained).winner).score
    )
    some = np.isin(data["y_test"], (7, 3))
    np.savez("some.npz", x_test=data["x_test"][some] / 255, y_test=data["y_test"][some])
    code = "import sys; from hwnas.cli import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code, "evaluate", trained, "some.npz", "--json"], capture_output=True, text=True)  # fmt: skip
    assert not {"torch", "lightning"} & {*done.stderr.split()}
    wrong = [one for one in found.mistakes if one["label"] in "37"]
    assert len(json.loads(done.stdout)["mistakes"]) == len(wrong)
    path = trained / "trained/assessment.json"
    path.write_text(path.read_text().replace('"accuracy"', '"balanced accuracy"'))
    lost = [sum(m["label"] == k for m in wrong) / sum(data["y_test"] == int(k)) for k in "37"]
    assert hwnas.evaluate(trained, "some.npz").score == pytest.approx(1 - np.mean(lost), abs=1e-6)
    np.savez("other.npz", x=data["x_test"], y=data["y_test"] + 1)
    assert "does not know the class '10'" in refusal("evaluate", trained, "other.npz")


def test_sensors_at_another_rate_and_with_other_columns(refusal):
    run = stored("sensors")
    times = np.arange(0, 3000, 10)
    wave = times / 20 % 9 * 6000 / 9 + 300
    save_log("new/high/a.csv", np.c_[wave[::-1], times, wave], "ay,time_ms,ax")
    found = hwnas.evaluate(run, "new")
    assert found.score == (hwnas.predict(run, "new")[0].label == "high")
    assert "another rate (100 Hz)" in " ".join(found.notes)
    save_log("new/high/a.csv", np.c_[times, wave], "time_ms,ax")
    assert "lacks the column ay" in refusal("evaluate", run, "new")


def test_long_quiet_sound_gives_false_alarms_and_a_new_margin(machine, refusal):  # noqa: F811
    keys = {key: value for key, value in QUICK.items() if not key.startswith("augmentation")}
    for number in range(10):
        save(f"sounds/unknown/{number}.wav", tone(3000 + 40 * number))
    run = hwnas.build(sounds(), "nrf52840", 200, "run", keys | {"data.window_ms": 250})
    assert assert_agrees(run, "sounds").false_alarms is None  # it trained on that recording
    tested = Seen.read(
        run.folder, run.winner
    ).tested  # a comparison weighs classes as the score does
    assert len({*tested.labels}) == len(tested.classes) - 1

    long = np.random.default_rng(1).normal(0, 0.01, 8000 * 100 + 77)
    for second, level in ((10, 0.02), (40, 0.03), (70, 0.3)):
        long[8000 * second :][:1600] += tone(1500, level=level)
    events = hwnas.predict(run, save("quiet/noise/long.wav", long))
    alarms = hwnas.evaluate(run, "quiet").false_alarms
    assert alarms["count"] == len(events) > 0 and alarms["hours"] == len(long) / 8000 / 3600
    assert "cannot act" in refusal(
        "evaluate", run.folder, "quiet", "--calibrate", "--sure.error=0.2"
    )
    was, now = run.card["sure"], hwnas.evaluate(run, "quiet", calibrate=True).promise
    assert now["margin"] == was["margin"] and now["events"]["margin"] > was["events"]["margin"]
    assert "1m40s of new background" in now["events"]["promise"]
    assert 2 * now["events"]["reached"] >= now["events"]["played"] > 0
    assert hwnas.export(run).card["sure"] == json.loads(json.dumps(now))
    later = hwnas.export(run, overrides={"sure.error": 0.2}).card["sure"]
    assert later["wanted_error"] == 0.2 and later["events"] == json.loads(json.dumps(now["events"]))
    save("brief/noise/a.wav", long[:16000])
    stricter = "evaluate", run.folder, "brief", "--calibrate", "--sure.false_alarms=0.1"
    assert "the margin rests on 1m40s" in refusal(*stricter)

    save("slow/low/a.wav", tone(300, rate=4000), 4000), save("slow/high/a.wav", tone(1500, rate=4000), 4000)  # fmt: skip
    assert "4000 Hz, and are resampled to the model's 8000 Hz" in repr(hwnas.evaluate(run, "slow"))
    assert "no promise can rest" in refusal("evaluate", run.folder, "slow", "--calibrate")


def test_a_report_compares_models_on_their_shared_test_examples(cli, trained):
    shutil.copytree(trained, "worse")
    seen = Seen.read(trained, hwnas.Run(trained).winner)
    seen.tested.credits[np.flatnonzero(seen.tested.credits)[:7]] = 0
    seen.write(Path("worse"))
    shutil.rmtree(stored("photos").with_name("photos"))
    output = cli("report", "run", "worse")[1]
    assert "better on 7 and worse on 0. That is more than chance (p = 0.016)" in output
    assert "its data is gone" in cli("report", "run", "photos-run")[1]
    assert "RAM, KiB" in Path("report.html").read_text()
    with hwnas.report("run", "photos-run", out="runs.csv").open() as file:
        row, winner = next(csv.DictReader(file)), hwnas.Run(trained).winner
    assert float(row["test_score"]) == pytest.approx(winner.test_int8)
    assert float(row["ram_kb"]) == pytest.approx(winner.finalists[0].costs["ram_kb"])


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (5, 5), (30, 15), (0, 0)])
def test_flipping_signs_is_mcnemars_test(wins, losses):
    exact = binomtest(wins, wins + losses).pvalue if wins else 1
    assert flip_chance(np.repeat([0.1, -0.1, 0], [wins, losses, 50])) == pytest.approx(
        exact, rel=0.15
    )


def test_the_interval_of_a_rate_is_garwoods():
    assert rate_interval(3, 2) == pytest.approx(chi2.ppf([0.025, 0.975], [6, 8]) / 4)
    assert rate_interval(0, 1) == pytest.approx([0, 3.689], abs=1e-3)


def test_only_a_condition_beyond_chance_is_named():
    credits, named = np.ones(100), {f"class '{i}'": np.arange(20) + 20 * i for i in range(5)}
    seen = Seen(folder="", size=200, counts=dict(zip(named, (10, 40, 50, 50, 50), strict=True)))

    def advice(wrong, unusual):
        credits[:], credits[wrong] = 1, 0
        return [*to_collect(judged(named, unusual, credits, seen), unusual, credits, seen, "01234")]

    weak, often, scarce = advice([0, 1, 2, 3, 4, 30, 50], {"darker": np.arange(60, 100)})
    assert weak == "Class '0': 5 of the 7 mistakes, in 20 of 100 examples. Training has 10 of 200."
    assert often == "Darker: 40 of 100 examples." and "'0' (10)" in scarce
    credits[:], credits[:20] = 1, 0  # in the windows of one recording
    assert not judged(named, {}, credits, seen, np.arange(100) // 20)[0].is_weak
    assert advice([0, 1, 25, 45, 65, 85], {"darker": np.arange(94, 100)}) == [scarce]
