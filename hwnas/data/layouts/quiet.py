"""Tells by their names which classes are no event."""

import re
from collections.abc import Sequence

from hwnas.data.layouts.names import is_normal

_QUIET = re.compile(
    r"nothing|none|null|silence|silent|quiet|idle|noises?|unknown|others?|(back ?ground|ambient).*"
)
_NEGATIVE = re.compile(r"neg(atives?)?( (class|data|examples?|samples?|clips?|words?))?")
_BESIDE_A_REAL_NEGATIVE = {"affirmative", "neutral"}  # a radio's words, and moods
_NEGATION = r"(?:not an?|not|non|no|without|neg(?:ative)?)"
_NEGATIONS = [
    re.compile(pattern) for pattern in (rf"{_NEGATION} (.+)", r"(.+) (?:not|neg|negatives?|absent)")
]
_JOINED_NEGATIONS = ("not", "non", "no")
_ANY_EVENT = re.compile(
    r"(keyword|wakeword|hotword|word|command|trigger|event|gesture|motion|movement|activity|action"
    r"|sound|speech|voice|signal|target|class)s?"
)
# Every word must speak for it, since `bearing_noise` and `unknown_fault` are events.
_QUIET_WORDS = re.compile(
    rf"(other|unknown|misc)({_ANY_EVENT.pattern}|noises?)?|openset|roomtone|{_QUIET.pattern}"
    r"|(white|pink|brown|random|static|room|street|environment(al)?)*"
    r"(noises?|silence|background|ambien(t|ce))"
)
_FILLER = re.compile(r"z+|class|data|examples?|samples?|clips?|only")
_ENDING = re.compile(r"(?<=...)(ing|ed|es|e|s)$")
SHORTEST_JOINED = 3  # letters, so that `now` does not negate `w`


def plain_name(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", label.casefold()))


def quiet_labels(classes: Sequence[str]) -> list[int]:
    """The classes such as `noise`, and those that negate another, as `not-hello` does."""
    names = [plain_name(name) for name in classes]
    quiet = {name for name in names if is_quiet(name)}
    if quiet == {*names}:  # as when the task is to tell white noise from pink
        quiet = {*filter(_QUIET.fullmatch, names)}
    if len(quiet) > 1 and quiet == {*names}:  # with no event, telling them apart is the task
        return []
    # The opposite of `idle` or of `ok` is the very thing to report.
    events = [name for name in names if name not in quiet and not is_normal(name)]
    return [
        label
        for label, name in enumerate(names)
        if name in quiet or _negates(name, [other for other in events if other != name])
    ]


def is_quiet(name: str) -> bool:
    """Whether this plain name says that nothing happens, whatever the other classes are."""
    words = (word for word in re.findall(r"[^\W\d]+", name) if not _FILLER.fullmatch(word))
    return bool(_QUIET_WORDS.fullmatch("".join(words)))


def _negates(name: str, events: Sequence[str]) -> bool:
    if _NEGATIVE.fullmatch(name):
        return not _BESIDE_A_REAL_NEGATIVE & {*events}
    wholes = {_stem(event) for event in events}
    words = {_stem(word) for event in events for word in event.split()}
    apart = [match[1] for pattern in _NEGATIONS if (match := pattern.fullmatch(name))]
    joined = [name.removeprefix(word) for word in _JOINED_NEGATIONS if name.startswith(word)]
    return any(_stem(rest) in words for rest in apart) or any(
        _stem(rest) in wholes or _ANY_EVENT.fullmatch(rest.replace(" ", ""))
        for rest in (*apart, *(rest for rest in joined if len(rest) >= SHORTEST_JOINED))
    )


def _stem(name: str) -> str:
    """What `cough`, `coughs` and `coughing` share."""
    return _ENDING.sub("", name.replace(" ", ""))
