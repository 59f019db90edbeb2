"""What an export needs of the test split. A run keeps a little of it, so that its winner can be
exported once the data has moved or gone.

Files:
    trained/test_sample.npz: The winner's test scores and up to 32 test examples, so that it can be
        exported without the data.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.networks.archive import opened, packed
from hwnas.pipeline.deliverable import Deliverable
from hwnas.runs.winner import FOLDER
from hwnas.support.files import write_atomically

TEST_SAMPLE, FORMAT = "test_sample.npz", 1
MOST_KEPT, MOST_KEPT_BYTES = 32, 512 << 10


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The test score of the model in `folder`, and examples to verify its exported files on.

    Attributes:
        scores: The card's entries about the score.
        inputs: The examples as int8 input tensors.
        samples: The raw samples that a front end made those from, or None.
        outputs: The integer model's outputs for them.
    """

    folder: str
    scores: Mapping[str, Any]
    inputs: NDArray[np.int8]
    samples: NDArray[Any] | None
    outputs: NDArray[np.int64]

    @classmethod
    def on(
        cls, chosen: Deliverable, test: Examples, outputs: NDArray[np.int64], to_keep: bool = False
    ) -> "Evidence":
        """Scores the `outputs` for these test examples, which are as the device would prepare them.
        A record `to_keep` in the run holds only a few of the examples.

        Card:
            metric: The name of the score.
            accuracy_float, accuracy_int8: The float and the integer model's scores, on the test
                examples that do not leak.
            interval: The 95% interval of the integer model's score.
            test_images, test_groups: The numbers of examples scored, and of independent groups
                among them.
            test_basis: A sentence on what the score covers and leaves out. It may be empty.
            test_leaked: The number of test examples that have a copy or relative in training or
                validation.
            test_clean: If any examples were left out, the score's `accuracy`, `interval`, `images`
                and `groups`. Otherwise null.
        """
        model, task, whole = chosen.model, chosen.task, chosen.data.test_split
        (clean, basis), real = chosen.data.splits.scored, model.dequantized(outputs)
        found = task.score(real, test, chosen.dataset.balanced_metric)
        scores = {
            "metric": chosen.metric,
            "test_images": len(test),
            "test_groups": found.groups,
            "test_leaked": whole.leaked_count,
            "test_clean": asdict(found) if len(clean) < len(whole) else None,
            "test_basis": f"{task.score_note(real, test)} {basis}".strip(),
            "interval": found.interval,
            "accuracy_float": chosen.float_score(test),
            "accuracy_int8": found.accuracy,
        }
        if to_keep:
            test, outputs = test.subset(is_kept := _kept(test)), outputs[is_kept]
        return cls(
            folder=chosen.finalist.folder,
            scores=scores,
            inputs=np.concatenate([*map(model.inputs, test.batches())]),
            samples=test.kind.samples(test),
            outputs=outputs,
        )

    def write(self, run: Path) -> None:
        stored = {"format": FORMAT, **asdict(self), "outputs": self.outputs.astype(np.int8)}
        write_atomically(run / FOLDER / TEST_SAMPLE, packed(stored))

    @classmethod
    def read(cls, run: Path, folder: str) -> "Evidence | None":
        """The record of the model in `folder`. A run has one only of its winner, and one that an
        earlier release trained has none."""
        if not (path := run / FOLDER / TEST_SAMPLE).exists():
            return None
        with opened(path, FORMAT, "Without it, export needs the run's data.") as stored:
            del stored["format"]
            found = cls(**stored | {"outputs": stored["outputs"].astype(np.int64)})
        return found if found.folder == folder else None


def _kept(test: Examples) -> NDArray[np.bool_]:
    """Marks as many examples as the limits allow, but at least one, spread over the split."""
    places = np.arange(len(test))
    samples = test.kind.samples(test.subset(places == 0))
    size = test.shape.elements + (0 if samples is None else samples.nbytes)
    count = min(max(MOST_KEPT_BYTES // size, 1), MOST_KEPT)
    return np.isin(places, np.linspace(0, len(test) - 1, count).round())
