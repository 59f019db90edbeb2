"""What the keys of `fit` mean to a build, which plans much that they would otherwise set."""

from pathlib import Path

from hwnas.config.effects import hand_on, refuse
from hwnas.config.resolved import Config, part_of
from hwnas.pipeline.building.request import CONFIG as BUILD_CONFIG
from hwnas.pipeline.searcher import Searcher
from hwnas.runs.events import Plan
from hwnas.runs.folder import CONFIG
from hwnas.runs.identity import digest
from hwnas.runs.journal import Round
from hwnas.support.errors import require
from hwnas.training.full import NO_SHORTCUTS

_OF_THE_SEARCH = ("proposer", "filter", "gate", "stopper")
_BUDGETS = {"max_time", "max_evaluations", "max_proposals"}


class BuildKeys:
    """Making one settles the config, so it comes before the config's other parts are made."""

    def __init__(self, config: Config, searcher: Searcher, folder: Path) -> None:
        self._config, self._searcher, self._folder = config, searcher, folder
        self.teacher = config.values.teacher  # as it was asked for, before a plan settles it
        self._changes = config.changes(searcher.stored)
        searcher.settle_training_keys()
        # Without a search it would seed nothing.
        hand_on(config, "seed_everything", "seed", config.values.seed_everything, searcher.stored)
        if "wandb.mode" not in config.typed:
            searcher.wandb = searcher.wandb.offline_unless_asked()

    def steering_a_search(self) -> list[str]:
        """The keys that only a search can heed. Turning the stopper off needs none."""
        keys = {key for key in self._config.named if part_of(key) in _OF_THE_SEARCH}
        if not self._searcher.stopper.stops:
            keys.discard("stopper")
        return sorted(keys and keys & self._config.changes(Config(BUILD_CONFIG).dump()))

    def of_short_trainings(self) -> list[str]:
        """The keys that a user may well take for the length of the full training."""
        return sorted({f"trainer.{k}" for k in ("max_epochs", *NO_SHORTCUTS)} & self._config.typed)

    def new_since(self, plan: Plan) -> list[str]:
        """The keys that only another round can heed."""
        keys = {key for key in self._changes if key in _BUDGETS or part_of(key) == "train"}
        if "teacher" in self._config.typed and self.teacher != plan.teacher:
            keys.add("teacher")
        return sorted(keys)

    def require_those_of(self, unfinished: Round) -> None:
        """Before the run's config is written anew, since only that has the keys."""
        plan, is_named = unfinished.plan, "teacher" in self._config.named
        require(
            plan.recipe == digest(self._config.build("train"))
            and (not is_named or self.teacher == plan.teacher),
            f"The training in {self._folder} began with another teacher or other train keys. Let "
            f"it finish with those of {self._folder / CONFIG}, or choose another --out.",
        )
        is_searching = plan.search_until and not unfinished.segments
        too_late = {"max_time"} if is_searching else _BUDGETS
        refuse(too_late & self._changes, f"the unfinished build in {self._folder} keeps its plan")
