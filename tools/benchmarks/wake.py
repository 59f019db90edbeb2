"""Wake words from 40 clips: false alarms at 5% misses, on unseen speakers and unseen background.

    tools/bench wake run --work WORK [--before CHECKOUT] [--data clips background alone]
    tools/bench wake table

WORK must hold `words` (Speech Commands' test clips, a folder for each class), `speech` (the clean
recordings of Picovoice's speech-to-intent benchmark) and `esc10` (ESC-10, a folder for each class).
A cell runs `fit` and `train` on `deploy`'s first network for a fixed number of steps, with this
code or with that of CHECKOUT, and adds to results/wake.jsonl. It trains on one of:

    alone        40 clips of the word
    clips        those, 400 clips of other words and 60 of noise
    background   those, and about ten minutes of speech and everyday sounds

A checksum deals each speaker or file to training, to design or to the results. The defaults were
chosen on the design share, with the words `right` and `down`. No result has any of those.
The exceptions are the background that always stays on and the loss's adjustment for quiet examples,
which were decided after a look at the results' share.
"""

import argparse
import json
import os
import subprocess
import sys
import zlib
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

import hwnas

WORDS, DESIGN_WORDS = ("yes", "stop", "left"), ("right", "down", "go")
SPEAKER, RATE = "([0-9a-f]{8})_nohash", 16000
STEPS, BATCH_SIZE, MISSES = 700, 64, 0.05
KEYS = {
    "data": "SoundFolder", "data.group": SPEAKER, "target.name": "nrf52840", "max_evaluations": 1,
    "executor": "Serial", "executor.threads": 1, "cache_dir": None, "trainer.max_epochs": 1,
    "proxy.min_steps": 0, "proxy.max_images": 64,
}  # fmt: skip


def lot(name: str) -> int:
    return zlib.crc32(name.encode()) % 100


def source_of(file: Path) -> str:
    """A clip's speaker, the recording that a sound was cut from, or else the file."""
    if "_nohash" in file.name:
        return file.name.partition("_nohash")[0][-8:]
    return file.name.split("-")[1] if file.suffix == ".ogg" else file.name


def clips(work: Path, lots: range, wanted) -> list[Path]:
    files = (file for file in sorted(work.glob("words/*/*.wav")) if wanted(file.parent.name))
    return [file for file in files if lot(source_of(file)) in lots]


def training_files(work: Path, word: str, data: str) -> dict[str, list[Path]]:
    rng, known = np.random.default_rng(0), range(40)

    def some(count: int, wanted) -> list[Path]:
        return [*rng.permutation(clips(work, known, wanted))[:count]]

    folders = {word: some(40, word.__eq__)}
    if data != "alone":
        folders["other"] = some(400, lambda name: name not in (word, "_silence_"))
        folders["background"] = some(60, "_silence_".__eq__)
    if data == "background":
        folders["background"] += [f for f in sorted(work.glob("speech/*")) if lot(f.name) < 10]
        folders["background"] += [f for f in sorted(work.glob("esc10/*/1-*")) if lot(f.name) < 30]
    return folders


def unseen_files(work: Path) -> dict[str, list[Path]]:
    spoken = clips(work, range(60, 100), lambda name: name not in ("_silence_", *DESIGN_WORDS))
    return {
        "words": spoken,
        "noise": clips(work, range(60, 100), "_silence_".__eq__),
        "speech": [file for file in sorted(work.glob("speech/*")) if lot(file.name) >= 45],
        "sounds": sorted(work.glob("esc10/*/[345]-*")),
    }


def train(folder: Path, run: Path) -> None:
    """It runs under either checkout, so it uses only what both have."""
    from hwnas.data import SoundFolder
    from hwnas.data.splitting.holding_out import for_training
    from hwnas.training.data import steps_an_epoch

    examples = len(for_training(SoundFolder(str(folder), group=SPEAKER).dataset).train)
    epochs = round(STEPS / (each := steps_an_epoch(examples, BATCH_SIZE)))
    hwnas.fit("deploy", KEYS | {"data.path": str(folder), "run_dir": str(run)})
    hwnas.train(run, {"train.epochs": epochs, "train.batch_size": BATCH_SIZE})
    (run / "steps.json").write_text(json.dumps(epochs * each))


@cache
def read(file: Path) -> np.ndarray:
    """A clip shorter than a second is filled up with silence."""
    from hwnas.data.sounds.files import SoundOpener

    samples = np.concatenate([*SoundOpener().sound(str(file), RATE).blocks(RATE)])
    return np.pad(samples, ((0, max(0, RATE - len(samples))), (0, 0)))


@cache
def stream_inputs(files: tuple[Path, ...], front_end, shape, step: int):
    """The inputs of a stream over all the files in turn, and the file in the middle of each."""
    from hwnas.data.sounds.kind import Sounds

    samples = np.concatenate([*map(read, files)])
    inputs = Sounds([front_end], samples).decided_inputs(samples, shape, step)
    middles = np.arange(len(inputs)) * step * front_end.hop + RATE // 2
    return inputs, np.searchsorted(np.cumsum([len(read(file)) for file in files]), middles)


def peaks(model, files: list[Path], noises: list[Path], label: int, rules) -> np.ndarray:
    """The margin that each clip reaches amid three seconds of silence, or of noise 15 dB below."""
    from hwnas.data.dataset import Examples
    from hwnas.data.sounds.files import as_pcm
    from hwnas.data.sounds.kind import Sounds
    from hwnas.tasks.classify.trade_off import peaks_of

    takes = np.array([np.pad(read(file)[:RATE, 0], RATE) for file in files], np.float32)
    for take, file in zip(takes, noises, strict=False):
        noise = np.tile(read(file)[:RATE, 0], 3).astype(np.float32)
        loudest = take.reshape(-1, RATE // 5).std(1).max()
        take += noise * loudest / max(noise.std(), 1) * 10 ** (-15 / 20)
    starts = 3 * RATE * np.arange(len(files))
    examples = replace(
        Examples.of(np.zeros((len(files), 1, 1, 1)), np.full(len(files), label)),
        spans=np.stack([starts + RATE, starts, starts + 3 * RATE], 1),
        origin=Sounds([model.front_end], as_pcm(takes).reshape(-1, 1), rules.quiet),
    )
    return peaks_of(model, examples, rules.step, len(files)).margins


def coverage(background, margin: int) -> dict[str, float]:
    """How often the interval from a random eighth of the sources holds the rate of the others."""
    from hwnas.runs.scores import rate_interval

    whole, rng, held = background.exposure, np.random.default_rng(0), []
    alarms, commoner = background.alarms[margin], background.alarms[margin // 2]
    for _ in range(200):
        is_in = (rng.random(whole.sources.max() + 1) < 1 / 8)[whole.sources]
        part = replace(whole, sources=whole.sources[is_in], hours=whole.hours * is_in.mean())
        own, more = (np.cumsum(is_in)[one[is_in[one]]] - 1 for one in (alarms, commoner))
        rest = (len(alarms) - len(own)) / (whole.hours - part.hours)
        intervals = part.interval(own, more), rate_interval(len(own), part.hours)
        held.append([low <= rest <= high for low, high in intervals])
    return dict(zip(("clustered", "poisson"), np.mean(held, axis=0).tolist(), strict=True))


def scored(run: Path, work: Path, word: str, data: str) -> dict:
    from hwnas.data.signals.exposure import Exposure
    from hwnas.pipeline.deliverable import Deliverable
    from hwnas.pipeline.finished_run import FinishedRun
    from hwnas.runs.threshold import Events
    from hwnas.tasks.classify.trade_off import Background

    chosen, unseen = Deliverable.of(FinishedRun(run)), unseen_files(work)
    model, rules = chosen.model, Events.of(chosen.promise)
    files = tuple(file for own in unseen.values() for file in own)
    inputs, places = stream_inputs(files, model.front_end, model.input_shape, rules.step)
    is_quiet = np.array([file.parent.name != word for file in files])[places]
    logits, places = model.run_along([inputs], rules.step), places[is_quiet]
    kinds = np.array([kind for kind, own in unseen.items() for _ in own])[places]
    sources = np.unique([*map(source_of, files)], return_inverse=True)[1][places]
    hour = 3600 * RATE / (rules.step * model.front_end.hop)  # in decisions
    # The word's own clips are cut out, with the decisions that still hear their ends.
    logits[np.convolve(~is_quiet, np.ones(11), "same") > 0] = 0
    heard = Background([logits[is_quiet]], Exposure(sources, len(places) / hour, None), rules)

    def rates(margin: int) -> dict[str, float]:
        raised = kinds[heard.alarms[margin]]
        return {kind: hour * (raised == kind).sum() / (kinds == kind).sum() for kind in unseen}

    events = [file for file in unseen["words"] if file.parent.name == word]
    label, noises = model.classes.index(word), [*np.resize(unseen["noise"], len(events))]
    reached, in_noise = (peaks(model, events, own, label, rules) for own in ([], noises))
    margin = int(np.sort(reached)[int(MISSES * len(reached))])
    seconds = dict.fromkeys(unseen, 0)  # of the training's background
    for name, own in training_files(work, word, data).items():
        for file in own if name != word else ():
            kind = {"speech": "speech", "_silence_": "noise"}.get(file.parent.name, "words")
            seconds["sounds" if file.suffix == ".ogg" else kind] += len(read(file)) / RATE
    at_own = rates(rules.margin)
    alike = np.average([*at_own.values()], weights=[*seconds.values()]) if rules.hours else None
    return {
        "steps": json.loads((run / "steps.json").read_text()),
        "events": len(reached),
        "hours": round(heard.exposure.hours, 3),
        "margin": margin,
        "misses": float(np.mean(reached < max(margin, 0))),
        "misses_in_noise": float(np.mean(in_noise < max(margin, 0))),
        "alarms": len(heard.alarms[max(margin, 0)]),
        "by_kind": rates(max(margin, 0)),
        "coverage": coverage(heard, max(margin, 0)),
        "curve": [[m, float(np.mean(reached < m)), len(heard.alarms[m])] for m in range(0, 200, 8)],
        "own": {
            "margin": rules.margin,
            "seconds": round(3600 * rules.hours),
            "stated": rules.interval,
            "alike": alike,
            "alarms": len(heard.alarms[rules.margin]),
            "misses": float(np.mean(reached < rules.margin)),
            "stated_misses": rules.miss_interval,
        },
    }


def run_cells(work: Path, datas: list[str], words: list[str], before: Path | None) -> None:
    from .common import ROOT, store_cell, stored_cells

    results, code, cells = _results(), "before" if before else "now", {}
    for data, word in product(datas, words):
        cell, folder = {"data": data, "word": word, "code": code}, work / f"{data}-{word}"
        for name, files in training_files(work, word, data).items() if not folder.exists() else ():
            (folder / name).mkdir(parents=True)
            for file in files:
                os.link(file, folder / name / f"{file.parent.name}_{file.name}")
        if not any(cell.items() <= other.items() for other in stored_cells(results)):
            cells[folder, work / "runs" / f"{folder.name}-{code}"] = cell
    if untrained := [
        path for pair in cells if not (pair[1] / "steps.json").exists() for path in pair
    ]:
        environment = os.environ | {"PYTHONPATH": str(before or ROOT)}
        subprocess.run([sys.executable, "-P", __file__, *untrained], env=environment, check=True)
    for (_, run), cell in cells.items():
        store_cell(results, cell | scored(run, work, cell["word"], cell["data"]))


def _results() -> Path:
    return Path(__file__).with_name("results") / "wake.jsonl"


def main() -> None:
    from .common import print_table, stored_cells

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--work", type=Path, default=Path("runs/wake"))
    parser.add_argument("--before", type=Path)
    parser.add_argument("--data", nargs="+", default=["clips", "background"])
    parser.add_argument("--words", nargs="+", default=[*WORDS])
    options = parser.parse_args()
    if options.action == "run":
        before = options.before and options.before.absolute()
        run_cells(options.work.absolute(), options.data, options.words, before)
    rows = []
    for cell in sorted(stored_cells(_results()), key=lambda c: (c["data"], c["word"], c["code"])):
        own, hours = cell["own"], cell["hours"]
        stated = own["stated"] and "{:.0f} to {:.0f}".format(*own["stated"])
        rows.append([
            *(cell[key] for key in ("data", "word", "code", "steps")),
            f"{cell['alarms'] / hours:.1f} at {cell['misses']:.1%}",
            f"{cell['misses_in_noise']:.1%}", f"{own['alarms'] / hours:.1f} at {own['misses']:.1%}",
            stated and f"{stated} from {own['seconds']} s", stated and f"{own['alike']:.1f}",
            "{clustered:.0%}, {poisson:.0%}".format(**cell["coverage"]),
        ])  # fmt: skip
    header = "data", "word", "code", "steps", "false alarms an hour at misses", "misses in noise"
    print_table([*header, "at its own margin", "stated", "on alike", "coverage, Poisson's"], rows)


if __name__ == "__main__":
    if __package__:
        main()
    else:  # as `run_cells` starts it, under the checkout that trains
        for data_folder, run_folder in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
            train(Path(data_folder), Path(run_folder))
