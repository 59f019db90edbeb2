"""One Weights & Biases run a search."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, Tally
from hwnas.runs.tracker import Tracker
from hwnas.trials.trial import Trial

CONNECT_TIMEOUT_S = 20
MAX_TABLE_ROWS = 10_000
_ID_FILE = "run_id"


@dataclass(frozen=True)
class Wandb:
    """Logging to Weights & Biases.

    Args:
        mode: `auto` follows WANDB_MODE, and without it is online if you are logged in and offline
            if not.
        project: Null follows WANDB_PROJECT or the sweep, and otherwise is `hwnas`.
        entity: The team or user. Null is your default.
        name: The run's display name. Null is the run folder's.
    """

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    name: str | None = None


class WandbTracker(Tracker):
    def __init__(
        self, options: Wandb, folder: Path, config: Mapping[str, Any], say: Callable[[str], None]
    ) -> None:
        self._trials: list[Trial] = []
        self._run: Any = None
        mode: str = os.environ.get("WANDB_MODE", "auto") if options.mode == "auto" else options.mode
        if mode == "disabled":
            return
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
                    say(f"W&B: {self._run.url}")
                    return
                why = " (not logged in)"
            except (wandb.Error, TimeoutError, ValueError) as error:
                why = f" ({' '.join(str(error).split())[:100]})"
                wandb.teardown()  # ends the retries that would otherwise go on in the background
        self._run = self._start(options, folder, config, "offline")
        say(f"W&B is offline{why}. To upload later: wandb sync {Path(self._run.dir).parent}")

    def _start(self, options: Wandb, folder: Path, config: Mapping[str, Any], mode: str) -> Any:
        id_file = folder / "wandb" / _ID_FILE
        earlier = id_file.read_text() if id_file.exists() else None
        run = self._wandb.init(
            mode=mode,
            dir=folder,
            project=options.project or os.environ.get("WANDB_PROJECT", "hwnas"),
            entity=options.entity,
            name=options.name or folder.name,
            id=earlier or None,
            resume="allow" if earlier and mode == "online" else None,
            config=flat_settings(config),
            settings=self._wandb.Settings(init_timeout=CONNECT_TIMEOUT_S, console="off"),
        )
        id_file.parent.mkdir(exist_ok=True)
        id_file.write_text(run.id)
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
            "coverage": tally.coverage,
            "coverage_all_proposals": tally.coverage_all_proposals,
            "coverage_target": tally.header.coverage_target,
            "offset": (trial.bound or 0) - (trial.prediction or 0) if bounded else None,
            "tau": trial.tau,
            "reward": trial.reward,
            "accuracy": trial.accuracy,
            "best_reward": tally.best and tally.best.reward,
            "best_accuracy": tally.best_accuracy,
        }
        self._run.log({k: v for k, v in metrics.items() if v is not None}, step=trial.number)

    def close(self, summary: Summary) -> None:
        if self._run is None:
            return
        columns = ["number", "status", "description", "accuracy", "reward", "bound", "audited"]
        costs = list(self._trials[0].costs) if self._trials else []
        rows = [
            [*(getattr(trial, name) for name in columns), *trial.costs.values()]
            for trial in self._trials[:MAX_TABLE_ROWS]
        ]
        titles = ["trial", "status", "architecture", *columns[3:], *(f"cost.{c}" for c in costs)]
        totals = {k: v for k, v in vars(summary).items() if isinstance(v, int | float)}
        if summary.best:
            totals["best_architecture"] = summary.best.description  # type: ignore[assignment]
        if summary.good_lost:
            totals["good_lost"] = summary.good_lost.estimate
        self._run.summary.update({**totals, "trials": self._wandb.Table(titles, rows)})
        self._run.finish(exit_code=0 if summary.stopped else 1)
