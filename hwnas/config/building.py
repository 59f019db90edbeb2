"""What the keys of `fit` mean to a build, which plans much that they would otherwise set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hwnas.config import Pairs, part_of
from hwnas.config.commands import check_search_parts, named_sure_values
from hwnas.config.early import BuildKeys, in_order
from hwnas.config.effects import hand_on, refuse, settle_training_keys
from hwnas.config.files import read_config, stored_config
from hwnas.config.objects import is_parsable
from hwnas.config.resolved import Config
from hwnas.config.settings import Changes, Settings
from hwnas.config.shipped import BUILD_CONFIG, PRETRAINED_CONFIG
from hwnas.runs.events import Header, Plan
from hwnas.runs.folder import CONFIG
from hwnas.runs.identity import digest
from hwnas.runs.journal import Round
from hwnas.spaces.transfer import RESOLUTIONS
from hwnas.support.errors import require
from hwnas.tasks import Task
from hwnas.training.full import NO_SHORTCUTS

_SEARCH_PARTS = ("proposer", "filter", "gate", "stopper")
_SHARED_SPACE_KEYS = {"space.resolutions", "space.bits"}  # they hold for pretrained networks too
_PROXY_LENGTH_KEYS = ("trainer.max_epochs", "proxy.min_steps", "proxy.max_images")
_BUDGETS = {"max_time", "max_evaluations", "max_proposals"}


class Inherited(NamedTuple):
    """The keys of the run that a build starts from. They hold unless the user gives others."""

    origin: str
    data: Pairs
    target: Any
    limits: Any
    task: Any


@dataclass(frozen=True, kw_only=True)
class BuildSettings(Settings):
    """The settings of a build, which also say what its plan is not free to choose.

    Attributes:
        wants_pretrained: Pretrained networks are to be searched, if they suit the data.
        fixes_pretrained: `pretrained` holds, so one that cannot be had is an error.
        fixes_teacher: `teacher` holds, even where it is null.
        fixes_batch_size: `train.batch_size` holds.
        fixes_top: `train.top` holds.
        fixes_proxy: The length of the short trainings is the user's.
        search_keys: The keys that only a search can heed, so that they ask for one.
        short_training_keys: Those that a user may well take for the full training's length.
    """

    wants_pretrained: bool
    fixes_pretrained: bool
    fixes_teacher: bool
    fixes_batch_size: bool
    fixes_top: bool
    fixes_proxy: bool
    search_keys: Sequence[str]
    short_training_keys: Sequence[str]
    _changed: Collection[str]

    def keys_new_since(self, plan: Plan) -> list[str]:
        """The keys that only another round can heed."""
        keys = {key for key in self._changed if key in _BUDGETS or part_of(key) == "train"}
        if "teacher" in self._config.typed and self.teacher != plan.teacher:
            keys.add("teacher")
        return sorted(keys)

    def require_keys_of(self, unfinished: Round, folder: Path) -> None:
        """Refuses keys that an unfinished round cannot take, before they replace its own."""
        plan = unfinished.plan
        require(
            plan.recipe == digest(self.train)
            and (not self.fixes_teacher or self.teacher == plan.teacher),
            f"The training in {folder} began with another teacher or other train keys. Let it "
            f"finish with those of {folder / CONFIG}, or choose another --out.",
        )
        is_searching = plan.search_until and not unfinished.segments
        too_late = {"max_time"} if is_searching else _BUDGETS
        refuse(too_late & {*self._changed}, f"the unfinished build in {folder} keeps its plan")


def for_build(
    keys: BuildKeys,
    inherited: Inherited | None,
    folder: Path,
    begun: Header | None,
    pretrained: Sequence[str] | Literal["perhaps"] | None,
    task: Task | None = None,
) -> BuildSettings:
    """The settings of a build with these `pretrained` networks, or with none. Until its data has
    been read, a new build will `perhaps` have some. The data also settles its `task`."""
    pairs, is_open = _pairs(keys, inherited), pretrained == "perhaps"
    config = Config(BUILD_CONFIG, pairs, begun, folder)
    named, stored, parts = config.named, stored_config(folder), {*map(part_of, config.named)}
    is_named, given = "pretrained" in named, config.values.pretrained
    has_own_space = any(part_of(key) == "space" for key in named - _SHARED_SPACE_KEYS)
    wants_pretrained = given is not None if is_named else not has_own_space
    defaults: dict[str, Any] | None = None
    if pretrained is not None and not is_open:
        defaults = read_config(PRETRAINED_CONFIG) | {"pretrained": [*pretrained]}
        if "proposer" in parts and "proposer.optimism" not in named:
            del defaults["proposer"]  # its keys may be those of the usual one
        if not (task or config.build("task")).has_classes:
            del defaults["proxy"]["score"]
        config = Config(BUILD_CONFIG, pairs, begun, folder, defaults)
    if task:
        config.settle_part("task", task)
    contradicts = begun and is_named and given != "auto" and (given or pretrained)
    if not (is_open or contradicts):  # the run's identity refuses another choice
        config.settle("pretrained", None if pretrained is None else [*pretrained])
    reader = config.values.get("data.init_args") or {}
    is_sharper = wants_pretrained if is_open else bool(pretrained)
    if is_sharper and "max_side" in reader and not (reader["size"] or "data.max_side" in named):
        config.settle("data.init_args.max_side", RESOLUTIONS[-1])
    check_search_parts(config)
    changed, wandb = config.changes(stored), config.build("wandb")
    settle_training_keys(config, stored)
    # Without a search it would seed nothing.
    hand_on(config, "seed_everything", "seed", config.values.seed_everything, stored)
    short = {f"trainer.{name}" for name in ("max_epochs", *NO_SHORTCUTS)}
    return BuildSettings.of(
        config,
        wandb=wandb if "wandb.mode" in config.typed else wandb.offline_unless_asked(),
        changes=Changes(sure=named_sure_values(config)),
        wants_pretrained=wants_pretrained,
        fixes_pretrained=is_named and given != "auto",
        fixes_teacher="teacher" in named,
        fixes_batch_size="train.batch_size" in named,
        fixes_top="train.top" in named,
        fixes_proxy=any(key.startswith(_PROXY_LENGTH_KEYS) for key in named),
        search_keys=_search_keys(config, defaults),
        short_training_keys=sorted(short & config.typed),
        _changed=changed,
    )


def board_name(keys: BuildKeys, inherited: Inherited | None) -> str | None:
    return Settings.of(Config(BUILD_CONFIG, _pairs(keys, inherited))).target.board_name


def _search_keys(config: Config, defaults: dict[str, Any] | None) -> list[str]:
    keys = {key for key in config.named if part_of(key) in _SEARCH_PARTS}
    if not config.build("stopper").stops:  # turning it off needs no search
        keys.discard("stopper")
    return sorted(keys and keys & config.changes(Config(BUILD_CONFIG, defaults=defaults).dump()))


def _pairs(keys: BuildKeys, inherited: Inherited | None) -> Pairs:
    implied = [*keys.data]
    if inherited:
        files = [pair for pair in keys.others if pair[0] == "config"]
        in_files = Config(BUILD_CONFIG, files).named if files else set()
        implied += [(key, value) for key, value in inherited.data if key not in in_files]
        is_built_in = inherited.task and is_parsable({"init_args": {}} | inherited.task)
        if is_built_in and "task" not in {*in_files, *dict(keys.others)}:
            implied.append(("task", inherited.task))
        if not {"target", "target.name"} & {*in_files, *dict(keys.others)}:
            implied += _board_keys(inherited, in_files)
    return in_order(implied, keys.others)


def _board_keys(inherited: Inherited, in_files: Collection[str]) -> Pairs:
    target = inherited.target
    require(
        target and is_parsable({"init_args": {}} | target),
        f"--from: {inherited.origin} had a target of your own. Give it again, or name a board.",
    )
    own = {k: v for k, v in target.get("init_args", {}).items() if f"target.{k}" not in in_files}
    keys = [("target", target | {"init_args": own})]
    return keys if "limits" in map(part_of, in_files) else [*keys, ("limits", inherited.limits)]
