"""Puts boxes on their upright pictures, as shares of those, and finds what is wrong with them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hwnas.data.findings import Finding, listed
from hwnas.data.layouts.folders import suffix_of
from hwnas.data.objects.annotations import Annotation, Box, Folder, Size
from hwnas.support.errors import require
from hwnas.support.wording import counted

SLACK = 0.01  # of a side. Tools round, and some count pixels from 1
FAR = 0.05  # of a side. Most boxes reach this far out only if they were misread
LEAST_PROOF = 0.15  # of the pictures in doubt. Fewer may just have a box that is wrong
UPRIGHT, STORED, ACTUAL, STATED, TURNED = "upright", "stored", "actual", "stated", "turned"
_UNTURN = {  # by EXIF orientation: whether the axes swap, and then whether x and y are mirrored
    2: (False, True, False), 3: (False, True, True), 4: (False, False, True),
    5: (True, False, False), 6: (True, True, False), 7: (True, True, True), 8: (True, False, True),
}  # fmt: skip
_TEXTS = {
    "box_outside": "Boxes or points that lie outside their picture are left out",
    "box_clipped": "Boxes that reach outside their picture are cut to it",
    "box_flat": "Boxes with no width or height are left out",
    "box_repeated": "Objects that are listed twice count once",
    "box_difficult": "Objects that are marked as difficult count like any other",
    STORED: "Boxes that were drawn without the EXIF rotation are turned with their picture",
    UPRIGHT: "Pictures with an EXIF rotation are taken to have been labelled upright",
    STATED: "Boxes are scaled where a picture was resized after it was labelled",
    ACTUAL: "Where an annotation states a wrong size, the picture's own is used",
}
_KINDS = {STORED: "rotated", UPRIGHT: "rotated", STATED: "wrong_size", ACTUAL: "wrong_size"}


class _Frame(NamedTuple):
    """What boxes may have been drawn on. `is_stated` says whether the size in their file agrees,
    where that tells an upright picture from a stored one."""

    name: str
    size: Size
    orientation: int = 1
    is_stated: bool | None = None

    def placed(self, box: Box) -> Box:
        xs = [box.left / self.size[0], box.right / self.size[0]]
        ys = [box.top / self.size[1], box.bottom / self.size[1]]
        swaps, *mirrors = _UNTURN.get(self.orientation, (False,) * 3)
        axes = zip((ys, xs) if swaps else (xs, ys), mirrors, strict=True)
        xs, ys = ([1 - own[1], 1 - own[0]] if mirrored else own for own, mirrored in axes)
        return Box(box.label, xs[0], ys[0], xs[1], ys[1], box.mark)

    def excess(self, box: Box) -> float:
        """How far it reaches outside, past a pixel or what rounding explains."""
        slack = SLACK if self.size == (1, 1) else max(SLACK, 1 / min(self.size))
        _, left, top, right, bottom, _ = self.placed(box)
        return max(0, max(-left, -top, right - 1, bottom - 1) - slack)


def placed(
    folder: Folder, found: Sequence[Annotation]
) -> tuple[dict[str, list[Box]], list[Finding]]:
    """Each picture's boxes. A picture whose boxes are all lost is skipped, as it is not empty."""
    every = [box for one in found for box in one.boxes or ()]
    has_extent = any(box.left < box.right and box.top < box.bottom for box in every)
    cases, kept = defaultdict[str, list[str]](list), {}
    for one, frame in zip(found, _frames(folder, found), strict=True):
        if frame.name == TURNED:
            folder.skipped[one.picture] = "it has been turned since it was labelled"
            continue
        name, boxes = folder.name(one.picture), dict[tuple[object, ...], Box]()
        cases[frame.name] += [name] * bool(one.boxes)
        for box in one.boxes or ():
            label, left, top, right, bottom, mark = frame.placed(box)
            left, top, right, bottom = (min(1, max(0, s)) for s in (left, top, right, bottom))
            cut = Box(label, left, top, right, bottom, mark)
            is_flat = cut.left == cut.right or cut.top == cut.bottom
            case = f"{name} ({label} at {box.left:g}, {box.top:g})"
            cases["far"] += [case] * (frame.excess(box) > FAR)
            if is_flat and frame.excess(box):
                cases["box_outside"].append(case)
            elif is_flat and has_extent and mark != "point":
                cases["box_flat"].append(case)
            elif cut[:5] in boxes:
                cases["box_repeated"].append(case)
            else:
                cases["box_clipped"] += [case] * bool(frame.excess(box))
                cases["box_difficult"] += [case] * (mark == "difficult")
                boxes[cut[:5]] = cut
        if boxes or not one.boxes:
            kept[one.picture] = [*boxes.values()]
        else:
            folder.skipped[one.picture] = "none of its boxes covers any of it"
    require(
        2 * len(cases["far"]) <= len(every),
        f"{folder.root}: {len(cases['far']):,} of the {len(every):,} objects reach outside "
        f"their pictures, such as {listed(cases['far'], 2)}. YOLO's numbers must be shares "
        "of a picture's width and height, and those of other formats its pixels. Were the pictures "
        "resized after they were labelled?",
    )
    return kept, [_finding(key, cases[key]) for key in _TEXTS if cases[key]]


def _finding(key: str, cases: Sequence[str]) -> Finding:
    count = counted(len(cases), "picture" if key in _KINDS else "object")
    text = f"{_TEXTS[key]}: {count}, such as {cases[0]}."
    return Finding(_KINDS.get(key, key), len(cases), text, [[case] for case in cases])


def _frames(folder: Folder, found: Sequence[Annotation]) -> list[_Frame]:
    """Where two are possible, a picture takes the one that holds its boxes. If both do, it follows
    the pictures for which only one does, since one tool labelled them all."""
    largest = defaultdict[str, float](float)
    for one in found:
        sides = (side for box in one.boxes or () for side in (box.right, box.bottom))
        largest[one.file] = max(largest[one.file], *sides, 0)
    fitting, proved, doubted = [], Counter[tuple[str, bool | None]](), Counter[str]()
    for one in found:
        frames = _frames_of(folder, one, one.in_shares or 0 < largest[one.file] <= 1 + 2 * FAR)
        if len(frames) > 1:
            doubted.update(frame.name for frame in frames)
            excess = [sum(map(frame.excess, one.boxes or ())) for frame in frames]
            frames = [f for f, out in zip(frames, excess, strict=True) if out == min(excess)]
            proved[frames[0].name, frames[0].is_stated] += len(frames) == 1 and not min(excess)
        fitting.append(frames)
    stated = Counter(frame.name for frames in fitting for frame in frames if frame.is_stated)

    def support(frame: _Frame) -> tuple[int, ...]:
        name, proof = frame.name, proved[frame.name, frame.is_stated]
        if name in (UPRIGHT, STORED):
            return proof, bool(frame.is_stated), stated[name]
        # The larger of two sizes holds whatever the smaller does, so nothing proves the smaller.
        return (proof * (proof > LEAST_PROOF * doubted[name]),)

    return [max(frames, key=support) for frames in fitting]


def _frames_of(folder: Folder, one: Annotation, in_shares: bool) -> list[_Frame]:
    if not one.boxes or (in_shares and suffix_of(one.picture) == "png"):  # which is slow to open
        return [_Frame("", (1, 1))]
    if not (own := folder.frame_of(one.picture)):  # it is damaged, and its decoding skips it
        return [_Frame("", (1e9, 1e9))]
    if in_shares:
        return [_Frame(UPRIGHT if own[1] in _UNTURN else "", (1, 1))]
    return _possible(one.size, *own)


def _possible(stated: Size | None, size: Size, orientation: int) -> list[_Frame]:
    """The likelier comes first."""
    stored = size[::-1] if orientation > 4 else size
    if stated and stated not in (size, stored):
        if stated == size[::-1]:
            return [_Frame(ACTUAL, size), _Frame(TURNED, stated)]
        is_stored = stored != size and (stated[0] > stated[1]) == (stored[0] > stored[1])
        frames = [_Frame(ACTUAL, size), _Frame(STATED, stated, orientation if is_stored else 1)]
        # Boxes that were drawn on the larger would hardly all lie within the smaller.
        return sorted(frames, key=lambda frame: frame.size[0] * frame.size[1])
    if orientation not in _UNTURN:
        return [_Frame("", size)]
    tells = stated and stored != size
    return [
        _Frame(UPRIGHT, size, 1, stated == size if tells else None),
        _Frame(STORED, stored, orientation, stated == stored if tells else None),
    ]
