"""What the titles of a sheet of boxes or points mean."""

import re
from collections.abc import Mapping, Sequence

_AXIS = {  # with X for the axis
    "min": "Xmin|minX|X1|Xtl|Xstart",
    "max": "Xmax|maxX|X2|Xbr|Xend",
    "0": "X0",
    "3": "X3",
    "mid": "Xcent(er|re)|cent(er|re|roid)X|cX|Xc|Xm",
    "": "X|Xpos(ition)?|pos(ition)?X|Xcoord(inate)?|pointX",
}
_TITLES = {
    **{axis + role: p.replace("X", axis) for axis in "xy" for role, p in _AXIS.items()},
    "z": "z",
    "left": "left",
    "top": "top",
    "right": "right",
    "bottom": "bottom",
    "w": "w|width",
    "h": "h|height",
    "bbox": "b?box|boundingbox",
    "width": "(image|img)(w|width)",
    "height": "(image|img)(h|height)",
    "label": "(label|class|category|object)(name)?|labels|classes",
    "number": "(label|class|category)(id|index|idx)",
    "other label": "name|species|tag|kind|.*type",
    "split": "split|set|subset|partition",
    "confidence": "confidence",
}
CORNERS = [
    ("xmin", "ymin", "xmax", "ymax"), ("x0", "y0", "xmin", "ymin"),
    ("left", "top", "right", "bottom"),
]  # fmt: skip
_PLACES = [("xmid", "ymid"), ("xmin", "ymin"), ("left", "top"), ("x", "y")]


def roles_of(header: Sequence[str]) -> dict[str, int]:
    """The first column with each meaning."""
    roles: dict[str, int] = {}
    for column, title in enumerate(header):
        plain = re.sub(r"[\W_]|px\W*$|pixels?\W*$", "", title.lower())
        plain = re.sub("^(b?box|rect)(?=.)", "", plain)
        if role := next((r for r, pattern in _TITLES.items() if re.fullmatch(pattern, plain)), ""):
            roles.setdefault(role, column)
    return roles


def coordinates_in(roles: Mapping[str, int]) -> tuple[str, ...]:
    """Those of a box's corners, or of its place and size, or of a point."""
    ways = [*CORNERS, *((*place, "w", "h") for place in _PLACES), ("bbox",)]
    return next((way for way in (*ways, _PLACES[0], _PLACES[-1]) if {*way} <= roles.keys()), ())
