"""How a page names costs, scores and runtimes."""

from hwnas.support.wording import as_title, number

_COSTS = {
    "ram_kb": ("RAM", "KiB"),
    "flash_kb": ("flash", "KiB"),
    "latency_ms": ("latency", "ms"),
    "stream_percent": ("stream load", "%"),
    "memory_kb": ("memory", "KiB"),
    "scratch_kb": ("scratch", "KiB"),
    "macs_count": ("MACs", ""),
    "params_count": ("parameters", ""),
}
RUNTIMES = {"c": "the C library", "tflm": "TFLite Micro", "": "the run's runtime"}
MEANINGS = {
    "likelihood": (
        "The likelihood is the geometric mean of the probability that a model gives the true "
        "label, which is exp(-cross-entropy). It runs from 0 to 1, and ranks candidates more "
        "finely than a count of mistakes. It is not an accuracy."
    ),
    "balanced accuracy": "Balanced accuracy is the mean of the classes' recalls.",
    "closeness": "Closeness is 1 for an exact answer, and falls in a line to 0 as the error grows.",
    "F1": "F1 is the harmonic mean of precision and recall, over all objects.",
    "AUC": "The AUC is the chance that a fault scores higher than a normal example.",
    "AUC on made-up faults": (
        "Candidates are ranked by their AUC on synthetic faults, which are added to normal "
        "examples. Real faults are only used for the test."
    ),
}


def value_and_interval(score: str) -> tuple[str, str]:
    """Splits a score's text, such as `92% (95% interval 78% to 98%)`, after its figure."""
    value, _, interval = score.removesuffix(")").partition(" (")
    return value, f"{as_title(interval)}." * bool(interval)


def cost_name(cost: str) -> str:
    """The usual word for a built-in cost. A user's own keeps its name."""
    return _COSTS.get(cost, (cost, ""))[0]


def cost_title(cost: str) -> str:
    """The title of a column or an axis, such as `RAM, KiB`."""
    return ", ".join(filter(None, _COSTS.get(cost, (cost,))))


def cost_amount(cost: str, value: float, limit: float | None = None) -> str:
    """A cost with its unit, such as `64.9 KiB` or `64.9 of 72 KiB`."""
    amounts = (one for one in (value, limit) if one is not None)
    text = " of ".join(number(round(one, 1) if one >= 1 else one) for one in amounts)
    unit = _COSTS.get(cost, (cost, ""))[1]
    return f"{text}{'' if unit in ('', '%') else ' '}{unit}"
