"""What the name of a folder, a class or a sheet says about its contents."""

import re

SPLIT_NAMES = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing"},
}
_NORMAL = {"normal", "normals", "good", "ok", "okay", "healthy", "nominal", "baseline"}
_FILLERS = {"data", "images", "photos", "samples", "sounds", "parts", "operation", "only"}
_STORES = re.compile("images?|imgs?|photos?|pictures?|pics|files|data(set)?|all|part|set|jpe?g|png")
_MORE_STORES = re.compile(
    r"jpeg(images)?|voc(devkit)?|coco|yolo|obj|export|audios?|sounds?|wavs?|clips?|recordings?"
)
_ASIDES = re.compile(
    r"pred(ict(ion)?s?)?|eval(uation)?|hold(out)?|out(put)?s?|unlabell?ed|unsorted|samples?|extras?"
    r"|annotations?|labels?|masks?|meta(data)?|docs?|scripts?|models?|runs?|logs?|raw|backup|old"
)
_FOLD = re.compile(r"(k[-_ ]?|cv[-_ ]?)?fold[-_ ]?\d+", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_named(name: str) -> str | None:
    """The split that a name such as `Train`, `training_set` or `seg-test` stands for."""
    words = set(words_of(name))
    return next((role for role, names in SPLIT_NAMES.items() if names & words), None)


def is_normal(name: str) -> bool:
    """Whether a class holds the examples in which nothing is wrong."""
    words = {*words_of(name)} - _FILLERS
    return bool(words) and words <= _NORMAL


def is_store(name: str) -> bool:
    """Whether it only says that there are files, as `images` does."""
    words = words_of(name)
    return bool(words) and all(map(_STORES.fullmatch, words))


def is_aside(name: str) -> bool:
    """Whether it holds something other than labelled examples, as `metadata` does."""
    return any(map(_ASIDES.fullmatch, words_of(name)[-1:]))


def is_fold(name: str) -> bool:
    """Whether it is a fold of a cross-validation, as `fold3` is."""
    return bool(_FOLD.fullmatch(name))


def could_be_a_class(name: str) -> bool:
    words = words_of(name)
    is_stored = words and all(_STORES.fullmatch(w) or _MORE_STORES.fullmatch(w) for w in words)
    return not (is_stored or is_aside(name) or is_fold(name) or split_named(name))
