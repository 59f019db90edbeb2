"""Builds and searches with a small random network in a folder."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import hwnas
from hwnas import HwnasError
from hwnas.pipeline.building import request
from hwnas.pipeline.building.fine_tuning import account
from hwnas.runs.scores import Estimate
from hwnas.spaces import transfer
from hwnas.trials.trial import Trial
from tests.building.conftest import FINISHING, QUICK
from tests.building.test_build import Killed, kill_at, weights_of
from tests.helpers import events
from tests.networks.sources import saved_source

SMALL = QUICK | {"proxy.min_scored": 30}
OWN = {key: value for key, value in SMALL.items() if not key.startswith("space.")}


@pytest.fixture(autouse=True)
def few_cuts(machine, monkeypatch):
    monkeypatch.setattr("hwnas.training.tiny.STEPS", 2)
    monkeypatch.setattr(transfer, "RESOLUTIONS", (32,))
    monkeypatch.setattr(transfer, "KEPT", (0.4, 1.0))
    monkeypatch.setattr(transfer, "SCRATCH_STARTS", 2)
    monkeypatch.setattr("gc.collect", lambda: 0)


def stripes(classes=2, size=(18, 24), count=30):
    """Grey pictures that are not square, with a bright band at another height in each class."""
    for label in range(classes):
        Path("photos", f"band{label}").mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(np.random.default_rng(label).integers(90, size=(count, *size))):  # fmt: skip
            image[: size[0] * label // 3] += 160
            Image.fromarray(image.astype(np.uint8)).save(f"photos/band{label}/{number}.png")
    return "photos"


def test_by_default_it_cuts_a_pretrained_network_resumes_exactly_and_goes_on_from_it(
    machine, monkeypatch, capsys
):
    monkeypatch.setattr(transfer, "RESOLUTIONS", (16, 32))
    monkeypatch.setattr(request, "USUAL", (str(saved_source().absolute()),))
    run = hwnas.build(stripes(), time=56, out="whole", overrides=OWN)
    assert 0.9 * 56 <= machine.now + FINISHING <= 56
    assert run.card["pretrained"] == {"name": "tiny", "licence": "mit"}
    assert (run.card["c"]["verified"], run.card["accuracy_int8"]) == (True, 1)
    assert run.card["input"]["shape"] == [24, 32, 1]
    assert "the probes choose" in capsys.readouterr().out
    assert run.trials[0].accuracy in events(run, "start")[0]["choices"]["probes"].values()
    assert len(run.trials) > 1 and all(trial.probed for trial in run.trials)
    assert run.trials[1].costs["latency_ms"] < 0.7 * run.trials[0].costs["latency_ms"]

    kill_at(machine, machine.steps + 20)
    with pytest.raises(Killed):
        hwnas.build("photos", time=56, out="cut", overrides=OWN)
    monkeypatch.setattr("hwnas.pipeline.setup.probed", None)
    assert weights_of(hwnas.build("photos", time=56, out="cut", overrides=OWN)) == weights_of(run)
    with pytest.raises(HwnasError, match="Undo that to resume"):
        hwnas.build("photos", time=56, out="cut", overrides=OWN | {"pretrained": None})

    hwnas.build("photos", time=100, out="cut", overrides=OWN)
    first, second = events("cut", "plan")
    assert (second["knobs"], second["inherited_epochs"] > 0) == (first["knobs"], True)

    searched = hwnas.build("photos", time=400, out="cut", overrides=OWN | {"max_evaluations": 1, "train.epochs": 1})  # fmt: skip
    assert [point.probed for point in searched.front] == [False]


def test_a_search_cross_validates_cuts_beside_networks_from_scratch_and_serves_a_later_build(
    monkeypatch,
):
    monkeypatch.setattr("hwnas.training.tiny.merit", lambda *_: 0.9)
    monkeypatch.setattr("hwnas.pipeline.building.fine_tuning.BY_STEPS_FROM_SCRATCH", 0.1)
    keys = SMALL | {"pretrained": str(saved_source()), "max_evaluations": 3}
    run = hwnas.build(stripes(), time=400, out="run", overrides=keys | {"train.epochs": 2})
    assert [trial.knobs["source"] for trial in run.trials[:2]] == ["tiny", "scratch"]
    assert all(trial.curve or trial.interval for trial in run.trials)
    assert hwnas.train(run, {"train.epochs": 1}, trial=0).finalists
    assert hwnas.export(run, trial=0).card["pretrained"]["name"] == "tiny"

    keys |= {"max_evaluations": None}
    stripes(3), Path("photos/band2").rename("photos/another")  # so that every output moves
    later = hwnas.build("photos", time=40, out="next", overrides=keys, from_run="run")
    probes = events(later, "start")[0]["choices"]["probes"]
    assert {text.split()[0] for text in probes} == {"earlier", "tiny", "scratch"}
    shutil.rmtree("run")
    assert hwnas.train(later, {"train.epochs": 1}).test_int8 > 0.5


def test_the_account_of_a_search_adds_up_when_the_deadline_cuts_trainings_short():
    ended = ["evaluated"] * 3 + ["stopped", "pruned", "pruned", "infeasible", "failed"]
    trials = [Trial(0, {}, {}, status, trained=status in ended[:4]) for status in ended]
    trials += [Trial(0, {}, {}, "pending", trained=trained) for trained in (True, False)]
    loop = SimpleNamespace(
        trials=[*trials, Trial(0, {}, {}, "evaluated", probed=True)],
        problem=SimpleNamespace(shortlist=range(20)),
        history=SimpleNamespace(header=SimpleNamespace(loss_target=None)),
        stopped="max_time was reached",
    )
    assert account(loop) == (
        "Of 20 candidates, 4 had a short training. The filter skipped 2. Another 2 failed or did "
        "not fit. There was no time to train the other 12, so one may be better."
    )


def built_with_scores(monkeypatch, probe, short_training):
    """A build in which the cuts have these scores, and all networks from scratch have 0.9."""

    def score(_, network, *__):
        mean = short_training if network.architecture.pretrained else 0.9
        return Estimate(mean, (mean - 0.1, mean + 0.1))

    monkeypatch.setattr("hwnas.training.tiny.merit", lambda *_: 0.9)
    monkeypatch.setattr("hwnas.training.probes.Prober.merits", lambda _, __, cuts: [probe] * len(cuts))  # fmt: skip
    monkeypatch.setattr("hwnas.training.recipe.Recipe.score", score)
    keys = SMALL | {"proxy.max_images": 16, "proxy.min_scored": 0, "pretrained": str(saved_source())}  # fmt: skip
    return hwnas.build(stripes(), time=300, out="run", overrides=keys)


def test_a_cut_that_ties_with_scratch_is_trained_though_the_probes_favour_scratch(monkeypatch):
    run = built_with_scores(monkeypatch, probe=0.3, short_training=0.86)
    assert events(run, "plan")[0]["knobs"]["source"] == "scratch"
    assert run.card["pretrained"]["name"] == "tiny"


@pytest.mark.parametrize(("probe", "planned"), [(0.3, "scratch"), (0.95, "tiny")])
def test_once_scratch_leads_the_search_ends_and_the_standard_design_is_trained(
    probe, planned, monkeypatch, capsys
):
    def better_if_long(space, _):
        designs.append(space.ranked_starts()[1])  # which is not on the shortlist
        return designs

    designs = []
    monkeypatch.setattr(transfer.Transfer, "better_if_long", better_if_long)
    monkeypatch.setattr("hwnas.pipeline.building.estimates.WANTED_EXAMPLES", 1000)
    run = built_with_scores(monkeypatch, probe, short_training=0.3)
    [plan], [winner], first = events(run, "plan"), run.winner.finalists, events(run, "segment")[0]
    assert plan["knobs"]["source"] == planned
    assert first["seconds"] < 0.7 * plan["search_until"]
    assert {trial.knobs["source"] for trial in run.trials[:2]} == {"tiny", "scratch"}
    assert (winner.trial, run.trials[winner.trial].knobs) == (len(run.trials) - 1, designs[0])
    assert "The search ended early: a network from scratch led" in capsys.readouterr().out
    assert "the build takes its standard design" in hwnas.report(run).read_text()


def test_with_no_probe_the_network_from_scratch_that_led_is_trained(monkeypatch):
    monkeypatch.setattr("hwnas.tasks.Classify.has_probe", False)
    run = built_with_scores(monkeypatch, probe=None, short_training=0.3)
    winner = run.trials[run.winner.trial]
    assert (winner.knobs["source"], winner.trained, winner.accuracy) == ("scratch", True, 0.9)
    assert not any(trial.probed for trial in run.trials)


@pytest.mark.parametrize("shift", [None, 0.0])
def test_the_probe_from_scratch_trains_with_the_shift_of_the_full_training(shift, monkeypatch):
    def trained(dataset, augmentation, task):
        raise Killed(augmentation.shift)

    monkeypatch.setattr("hwnas.training.tiny.trained", trained)
    keys = SMALL | {"pretrained": str(saved_source()), "augmentation.shift": shift}
    with pytest.raises(Killed) as caught:
        hwnas.build(stripes(), time=300, out="run", overrides=keys)
    assert caught.value.args == (shift,)


def test_a_typed_auto_overrules_a_space_and_a_key_of_the_gate_asks_for_a_search(cli, monkeypatch):
    def note(request, *_):
        request.read()
        seen.append(request.settings)
        raise HwnasError("enough")

    monkeypatch.setattr(request, "USUAL", (str(saved_source().absolute()),))
    monkeypatch.setattr("hwnas.pipeline.building.rounds.Builder", note)
    seen, words = [], ("build", stripes(count=8), "--space.kernels=[3]")
    cli(*words), cli(*words, "--pretrained=auto", "--filter.delta=0.1")
    assert [bool(settings.pretrained) for settings in seen] == [False, True]
    assert seen[1].search_keys == ["filter.delta"]


def test_offline_it_says_so_and_builds_from_scratch_at_the_usual_size(monkeypatch, capsys):
    monkeypatch.setattr("hwnas.spaces.edge.RESOLUTIONS", (16,))
    run = hwnas.build(stripes(size=(8, 120), count=12), time=40, out="run", overrides=SMALL | {"pretrained": "auto"})  # fmt: skip
    said = capsys.readouterr().out
    assert "The build goes on without pretrained networks." in said and "as 6x96x1" in said
    assert (run.card["pretrained"], "source" in run.trials[0].knobs) == (None, False)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mobilenetv2_100.ra_in1k", "could not be downloaded"),
        ("", "pretrained is empty"),
        ("photos", "needs timm's config.json and model.safetensors"),
    ],
)
def test_a_named_network_that_cannot_be_had_is_refused_and_nothing_is_written(refusal, name, message):  # fmt: skip
    assert message in refusal("build", stripes(), "--out=run", f"--pretrained={name}")
    assert not Path("run").exists()


def test_it_is_refused_for_data_that_is_no_picture(refusal):
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(40, 8, 8)), y=np.arange(40) % 2)
    assert "this data is neither" in refusal("build", "data.npz", f"--pretrained={saved_source()}")


def test_fit_searches_the_same_space_with_any_proposer_and_refuses_other_weights():
    keys = SMALL | {"pretrained": str(saved_source()), "proposer": "Random", "stopper": "NoStopper"}
    keys |= {"data": "ImageFolder", "data.path": stripes(), "max_evaluations": 2, "run_dir": "run"}
    assert hwnas.fit("build", keys | {"proxy.min_scored": 0}).evaluated == 2
    assert events("run", "start")[0]["knobs"][:5] == ["source", "resolution", "blocks", "kept", "low_bits"]  # fmt: skip
    shutil.rmtree("tiny")
    saved_source(seed=1)
    with pytest.raises(HwnasError, match=r"space\.sources"):
        hwnas.fit("run/config.yaml")
