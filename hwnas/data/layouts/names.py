"""What the name of a folder, a class or a sheet says about its contents."""

import re
from functools import lru_cache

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
    r"|raw|rec|dsc|acc(el(erometer)?)?|gyro?(scope)?|mag(netometer)?|imu"
)
_ASIDES = re.compile(
    r"pred(ict(ion)?s?)?|eval(uation)?|hold(out)?|out(put)?s?|unlabell?ed|unsorted|samples?|extras?"
    r"|annotations?|labels?|masks?|meta(data)?|docs?|scripts?|models?|runs?|logs?|raw|backup|old"
)
_FOLD = re.compile(r"(k[-_ ]?|cv[-_ ]?)?fold[-_ ]?\d+", re.IGNORECASE)
_DATE = r"(19|20)\d\d([-_.]\d\d?|[01]\d[0-3]\d)(\D.*)?|\d\d?[-_.]\d\d?[-_.](19|20)?\d\d"
_OCCASION = re.compile(
    rf"{_DATE}|(take|trial|rep|session|batch|shard|chunk|.*(images|data|audio)[\W_]*(part|batch))"
    r"([\W_]*\d+|[\W_][a-z])",
    re.IGNORECASE,
)
_CALENDAR = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sept?(ember)?|oct(ober)?"
    r"|(nov|dec)(ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
)
_HELD_OUT = re.compile(r"(h[oe]ld ?out|eval(uation)?|unseen)( set| data)?")


def words_of(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(1024)
def split_named(name: str) -> str | None:
    """The split that a name such as `Train`, `training_set` or `seg-test` stands for."""
    words = set(words_of(name))
    return next((role for role, names in SPLIT_NAMES.items() if names & words), None)


def held_out_as(name: str) -> str | None:
    """Likewise where it is known to be a split. `holdout` and `eval` are then the test."""
    return split_named(name) or ("test" if _HELD_OUT.fullmatch(" ".join(words_of(name))) else None)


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


def is_occasion(name: str) -> bool:
    """Whether it says when or in which lot files were made, as `2024-03-01` and `take2` do."""
    return bool(_OCCASION.fullmatch(name))


def is_in_calendar(name: str) -> bool:
    """Whether it has a month or a weekday. One may be a person, and a set of them classes."""
    return any(map(_CALENDAR.fullmatch, words_of(name)))


def is_wrapper(name: str) -> bool:
    """Whether it is a store of any kind, a fold or a split, and so only lies around examples."""
    words = words_of(name)
    is_stored = words and all(_STORES.fullmatch(w) or _MORE_STORES.fullmatch(w) for w in words)
    return bool(is_stored or is_fold(name) or split_named(name))


@lru_cache(1024)
def could_be_a_class(name: str) -> bool:
    return not (is_wrapper(name) or is_aside(name))
