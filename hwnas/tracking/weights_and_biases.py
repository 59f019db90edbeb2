"""Logs each search as one Weights & Biases run."""

import math
import os
import secrets
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from hwnas.events import notify
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, Tally
from hwnas.runs.tracker import Tracker
from hwnas.support.files import write_atomically
from hwnas.trials.trial import Trial

CONNECT_TIMEOUT_S, FINISH_TIMEOUT_S = 20, 60
MAX_TABLE_ROWS = 10_000
STALLED = "stalled"
_ID_FILE = "run_id"


@dataclass(frozen=True)
class Wandb:
    """Logging to Weights & Biases. Each proposal is a step, which logs `coverage`,
    `coverage_target`, `coverage_all_proposals`, `prune_rate`, `offset`, `tau`, `reward`,
    `accuracy`, `evaluated`, `best_reward`, `best_accuracy` and `stalled`. The end of a search adds
    a table of its first 10,000 trials, `surrogate_error` and `constant_error`. A stopper adds
    `stopped_early`, `training_cost` and the table `rungs`. A stalled run gets the tag `stalled`,
    and NaN for its coverage. An offline run, or one whose last upload takes over 60 seconds, prints
    its `wandb sync` command.

    If your program has a W&B run open, hwnas logs to a second one. Under a sweep's agent, where W&B
    allows no second run, it only adds its totals to your run's summary.

    Args:
        mode: `auto` follows WANDB_MODE, and without it is online if you are logged in and offline
            if not. `build` stays offline unless you give this key or set WANDB_MODE.
        project: Null follows WANDB_PROJECT or the sweep, and otherwise is `hwnas`.
        entity: The team or user. Null is your default.
        name: The run's display name. Null is the name of the run's folder.
    """

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    name: str | None = None

    def offline_unless_asked(self) -> "Wandb":
        """Turns `auto` into `offline`, unless WANDB_MODE or a sweep asks for an upload."""
        is_asked = any(map(os.environ.get, ("WANDB_MODE", "WANDB_SWEEP_ID")))
        return replace(self, mode="offline") if self.mode == "auto" and not is_asked else self


class WandbTracker(Tracker):
    def __init__(self, options: Wandb, folder: Path, config: Mapping[str, Any]) -> None:
        self._trials: list[Trial] = []
        self._run: Any = None
        self._member: Any = None
        mode: str = os.environ.get("WANDB_MODE", "auto") if options.mode == "auto" else options.mode
        if mode == "disabled":
            return
        if _callers_run() and _callers_run().sweep_id:
            self._member = _callers_run()  # W&B allows a sweep's member no second run
            return
        # W&B's service and settings are the process's. If the caller has them, they are left alone.
        self._owns_service = "WANDB_SERVICE" not in os.environ and not _callers_run()
        if self._owns_service:
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            os.environ.setdefault("WANDB_SILENT", "true")
            if "HOME" not in os.environ:  # with no folder for its own log, W&B prints it
                os.environ.setdefault("WANDB_CACHE_DIR", str(folder.absolute() / "wandb" / "cache"))
        import wandb

        self._wandb: Any = wandb
        why = ""
        if mode in ("auto", "online"):
            try:
                if self._wandb.login(prompt=False, verify=False):
                    self._run = self._start(options, folder, config, "online")
                    notify(f"W&B: {self._run.url}")
                    return
                why = " (not logged in)"
            except (wandb.Error, TimeoutError, ValueError) as error:
                why = f" ({' '.join(str(error).split())[:100]})"
                self._release()  # ends the retries that would otherwise go on in the background
        self._run = self._start(options, folder, config, "offline")
        notify(f"W&B is offline{why}. To upload later: wandb sync {Path(self._run.dir).parent}")

    def _start(self, options: Wandb, folder: Path, config: Mapping[str, Any], mode: str) -> Any:
        id_file = folder / "wandb" / _ID_FILE
        earlier = id_file.read_text() if id_file.exists() else None
        run = self._wandb.init(
            reinit="create_new",
            mode=mode,
            dir=folder.absolute(),  # its service may have begun in another directory
            project=options.project or os.environ.get("WANDB_PROJECT", "hwnas"),
            entity=options.entity,
            name=options.name or folder.name,
            id=earlier or (secrets.token_hex(4) if _callers_run() else None),
            resume="allow" if earlier and mode == "online" else None,
            config=flat_settings(config),
            settings=self._wandb.Settings(
                init_timeout=CONNECT_TIMEOUT_S,
                finish_timeout=FINISH_TIMEOUT_S,
                finish_timeout_raises=True,
                console="off",
                silent=True,
            ),
        )
        id_file.parent.mkdir(exist_ok=True)
        write_atomically(id_file, run.id)
        self._first_step = run.step  # offline, a resumed run starts again and gets every trial
        return run

    def trial(self, trial: Trial, tally: Tally) -> None:
        if self._run is None:
            return
        self._trials.append(trial)
        if trial.number < self._first_step:
            return
        bounded = trial.bound is not None
        metrics = {
            "evaluated": tally.counts["evaluated"],
            "prune_rate": tally.prune_rate,
            "coverage_count": tally.counts["bounded"],
            **_coverages(tally),
            "coverage_target": tally.header.coverage_target,
            "offset": (trial.bound or 0) - (trial.prediction or 0) if bounded else None,
            "tau": trial.tau,
            "reward": trial.reward,
            "accuracy": trial.accuracy,
            "best_reward": tally.best and tally.best.reward,
            "best_accuracy": tally.best_accuracy,
        }
        if tally.header.course.pauses:
            metrics |= {"stopped_early": tally.counts["stopped"], "training_cost": tally.spent}
            metrics["scouted"] = tally.counts["scouted"]
        self._run.log({k: v for k, v in metrics.items() if v is not None}, step=trial.number)

    def delivered(self, values: Mapping[str, object]) -> None:
        """Logs the scores and costs of the model that a build has exported."""
        if run := self._member or self._run:
            run.summary.update({f"model.{name}": value for name, value in values.items()})

    def close(self, summary: Summary) -> None:
        if self._member:
            present = self._member.summary.keys()
            self._member.summary.update(
                {k: v for k, v in _totals(summary).items() if k not in present}
            )
        if self._run is None:
            return
        columns = ["number", "status", "description", "accuracy", "reward", "bound", "audited"]
        costs = list(self._trials[0].costs) if self._trials else []
        rows = [
            [*(getattr(trial, name) for name in columns), *map(trial.costs.get, costs)]
            for trial in self._trials[:MAX_TABLE_ROWS]
        ]
        titles = ["trial", "status", "architecture", *columns[3:], *(f"cost.{c}" for c in costs)]
        self._run.summary.update({**_totals(summary), "trials": self._wandb.Table(titles, rows)})
        if points := [
            [t.number, t.status, *rung] for t in self._trials for rung in t.curve.items()
        ]:
            titles = ["trial", "status", "step", "accuracy"]
            self._run.summary["rungs"] = self._wandb.Table(titles, points[:MAX_TABLE_ROWS])
        if summary.stalled != (STALLED in self._run.tags):  # a resumed run may have recovered
            self._run.tags = sorted({*self._run.tags} ^ {STALLED})
        stored = Path(self._run.dir).parent
        try:
            self._run.finish(exit_code=0 if summary.stopped else 1)
        except TimeoutError:
            notify(f"W&B took over {FINISH_TIMEOUT_S} s. To upload the rest: wandb sync {stored}")
        self._release()

    def _release(self) -> None:
        if self._owns_service:
            self._wandb.teardown()


def _coverages(totals: Summary | Tally) -> dict[str, float]:
    """A stalled run's are NaN, which no chart draws. Left out, their last values would stay."""
    values = {"coverage": totals.coverage, "coverage_all_proposals": totals.coverage_all_proposals}
    known = {k: math.nan if totals.stalled else v for k, v in values.items() if v is not None}
    return known | {STALLED: int(totals.stalled)}


def _totals(summary: Summary) -> dict[str, Any]:
    totals: dict[str, Any] = {
        k: v for k, v in asdict(summary).items() if isinstance(v, int | float)
    }
    totals |= _coverages(summary)
    if best := summary.best:
        totals |= {"best_architecture": best.description, "best_reward": best.reward}
    if summary.good_lost:
        totals["good_lost"] = summary.good_lost.estimate
    if summary.good_stopped:
        totals["good_stopped"] = summary.good_stopped.estimate
    if fit := summary.surrogate:
        totals |= {"surrogate_error": fit.error, "constant_error": fit.constant}
    return totals


def _callers_run() -> Any:
    return getattr(sys.modules.get("wandb"), "run", None)
