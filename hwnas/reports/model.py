"""The facts about a run's winner, which head its page."""

from hwnas.runs.assessment import Assessment
from hwnas.runs.threshold import Events
from hwnas.runs.winner import Winner
from hwnas.support.sections import shown

_USES = {"ram_kb": ("RAM", "KiB"), "flash_kb": ("Flash", "KiB"), "latency_ms": ("Time", "ms")}
_UNKNOWN_PACE = "hwnas export gives the share of the core that the stream takes."


def board_facts(winner: Winner, found: Assessment) -> list[tuple[str, str]]:
    """What the model uses of its board."""
    if not found.board:
        return []
    facts, costs = [("Board", found.board)], winner.finalists[0].costs
    stream = Events.of(found.threshold)
    for name in filter(costs.__contains__, _USES):
        title, unit = _USES[name]
        text = f"{'roughly ' * (name == 'latency_ms')}{shown(round(costs[name], 1))} {unit}"
        if stream and name == "latency_ms":  # a stream has far less time than the limit
            text += f" for one window. {stream.pace or _UNKNOWN_PACE}"
        elif limit := found.limits.get(name):
            text += f", {costs[name] / limit:.0%} of the {limit:,g} {unit} that the model may use"
        facts.append((title, text))
    return facts
