"""Arrays of real numbers, such as spectrograms, which are left as they are."""

from hwnas.data.augmentation import Augmentation
from hwnas.data.findings import Finding
from hwnas.data.kinds import InputKind
from hwnas.data.stored import StoredExamples

LARGE_SIDE = 32


class Values(InputKind):
    name, noun, file_noun = "values", "image", None

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        augmentation.require_only(("flip", "upside_down"), "Arrays of values")

    def findings(self, train: StoredExamples, remedy: str) -> list[Finding]:
        """Tells of arrays that have the shape of photos, and are too large to leave as they are."""
        if train.shape.channels not in (1, 3) or min(train.shape[:2]) <= LARGE_SIDE:
            return []
        text = (
            f"These {train.shape} images are not 8-bit, so they are taken for values such as "
            f"spectrograms, and never resized. If they are photos, {remedy}."
        )
        return [Finding("values", len(train), text)]
