"""Which labels stand for normal examples, and which for faults."""

import re
from collections.abc import Collection

from hwnas.data.findings import listed
from hwnas.data.layouts.names import is_normal, words_of
from hwnas.support.errors import require

NORMAL_NAME = "normal"
_FAULT = re.compile(
    r"anomal(y|ies|ous)|abnormal(ity)?|fault[sy]?|defect(s|ive)?|bad|broken|damaged?|fail(ed|ure)?"
    r"|n[go]k?(?<!no)|outliers?|attack"
)
_NEGATIONS = {"no", "non", "not", "without", "un"}
_DENIALS, _NORMAL_WORDS = {*_NEGATIONS, "free"}, {"normal", "good", "ok", "healthy"}
_ZERO, _NUMBER = re.compile(r"(?i)0+([.,]0*)?|false|no"), re.compile(r"(?i)[-+]?[\d.,]+|true|yes")


def speaks_of_faults(name: str) -> bool:
    return any(map(_FAULT.fullmatch, words_of(name)))


def is_plainly_normal(name: str) -> bool:
    """Whether it only says that nothing is wrong, as `good`, `no anomaly` and `defect-free` do. A
    mode has that in its first part."""
    name = name.partition("/")[0]
    return is_normal(name) or (speaks_of_faults(name) and not _DENIALS.isdisjoint(words_of(name)))


def names_normal(name: str) -> bool:
    """Whether it may stand for normal examples, as `pump_ok` may too, and `not_ok` may not."""
    words = words_of(name.partition("/")[0])
    is_partly = not _NORMAL_WORDS.isdisjoint(words) or words[-1:] == ["free"]
    is_denied = speaks_of_faults(name.partition("/")[0]) or not _NEGATIONS.isdisjoint(words)
    return is_plainly_normal(name) or (is_partly and not is_denied)


def normal_among(names: Collection[str]) -> set[str]:
    """Beside `normal`, a name such as `normal_slow` is normal too, and `above_normal` is not."""
    plain = {*filter(is_plainly_normal, names)}
    firsts = {tuple(words_of(name)[:1]) for name in plain}
    others = (name for name in names if not plain or tuple(words_of(name)[:1]) in firsts)
    return plain | {*filter(names_normal, others)}


def names_fault(name: str) -> bool:
    return speaks_of_faults(name) and not names_normal(name)


def means_zero(label: str) -> bool:
    return bool(_ZERO.fullmatch(label))


def is_flag(label: str) -> bool:
    """Whether it is a number, or says yes or no."""
    return means_zero(label) or bool(_NUMBER.fullmatch(label))


def as_mode(name: str) -> str:
    """A name for normal examples that says so by itself."""
    return name if names_normal(name) else NORMAL_NAME + f"/{name}" * (not means_zero(name))


def faults_among(labelled: Collection[tuple[str, str]], known: Collection[str] | None) -> set[str]:
    """The faults among the labels of these pairs of a split and a label. Where no name says which
    are normal, those of the training are, if only the test has others. `known` are the strata of
    a trained model."""
    names = {label for _, label in labelled}
    trained = {label for split, label in labelled if split == "train"}
    are_flags, strata = all(map(is_flag, names)), {one.casefold() for one in known or ()}
    normal = names & normal_among({*names, *(known or ())})
    normal |= {name for name in names if f"{NORMAL_NAME}/{name.casefold()}" in strata}
    normal |= {name for name in names if are_flags and means_zero(name)}
    if known is not None or normal & trained:
        return names - normal
    unnamed = {name for name in trained if not names_fault(name)}
    spellings = {name.casefold() for name in unnamed}
    is_tested = any(name.casefold() not in spellings for name in names - trained - normal)
    require(
        unnamed and not normal and (len(spellings) == 1 or is_tested),
        f"Nothing says which of the training's labels are normal: {listed(sorted(trained), 8)}. "
        "Call that folder or label normal, and give it a subfolder for each mode, such as "
        "normal/slow. All others are faults, which only test the model.",
    )
    return {name for name in names if name.casefold() not in spellings}
