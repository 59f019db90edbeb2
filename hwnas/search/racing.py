"""Go on or stop: which scores are rungs, the threshold and the audits."""

from dataclasses import replace

import numpy as np

from hwnas.conformal import Query
from hwnas.runs.events import Ruling, Rung
from hwnas.stoppers.base import Curve, Stopper
from hwnas.stoppers.forecast import Forecaster, Partial
from hwnas.support.errors import require
from hwnas.support.seeding import generator
from hwnas.trials.evaluator import Evaluator


def require_rungs(stopper: Stopper | None, evaluator: Evaluator) -> None:
    require(
        not (stopper and stopper.stops) or evaluator.course.pauses,
        f"{type(stopper).__name__} has no rung to stop anything at. {evaluator.lack_of_rungs}",
    )


class Racing:
    """Rules on rungs for a stopper. Only `enter`, `note` and `learn` change it, and a resume
    replays those. Without a `tau`, it follows the stopper's `top_k`-th best reward."""

    def __init__(self, stopper: Stopper, tau: float | None, seed: int) -> None:
        self.stopper, self._tau, self._seed = stopper, tau, seed
        self._curves: dict[int, Curve] = {}
        self._top: list[float] = []
        self._accuracies = Forecaster()
        stopper.start()

    @property
    def tau(self) -> float | None:
        if self._tau is None and len(self._top) == self.stopper.top_k:
            return self._top[0]
        return self._tau

    def enter(self, number: int, query: Query) -> None:
        """Lets a candidate be stopped. One that has not entered trains to its end."""
        if self.stopper.stops:
            self._curves[number] = Curve(number, query)

    def is_rung(self, number: int, step: float) -> bool:
        """Whether a score at this step would be the candidate's next rung."""
        if (curve := self._curves.get(number)) is None:
            return False
        return all(step > last and step >= self.stopper.factor * last for last in curve.steps[-1:])

    def rule(self, rung: Rung) -> Ruling:
        curve = self._extended(rung)
        curve = replace(curve, tau=self.tau) if curve.tau is None else curve
        if (judged := self.stopper.judge(curve)) is None:
            return Ruling(rung.number, rung.step)
        ruling = Ruling(
            rung.number, rung.step, tau=curve.tau, bound=judged.bound, shortfall=judged.shortfall
        )
        if not judged.hopeless:
            return ruling
        # One coin for a candidate, and not one for each rung, so that an audit reaches the end.
        if generator(self._seed, "stop", rung.number).random() < self.stopper.audit_rate:
            return replace(ruling, audited=True)
        return replace(ruling, stop=True, estimate=self._estimate(curve))

    def note(self, rung: Rung, ruling: Ruling) -> None:
        curve = self._extended(rung)
        shortfalls = [one for one in (curve.shortfall, ruling.shortfall) if one is not None]
        self._curves[rung.number] = curve = replace(
            curve,
            tau=ruling.tau if curve.tau is None else curve.tau,
            shortfall=max(shortfalls, default=None),
            audited=curve.audited or ruling.audited,
        )
        self.stopper.note(curve)

    def learn(self, number: int, accuracy: float | None, reward: float | None) -> None:
        """Takes each candidate's end. None means that it failed or was stopped."""
        curve = self._curves.pop(number, None)
        if accuracy is None or reward is None:
            return
        self._top = sorted({*self._top, reward})[-self.stopper.top_k :]
        if curve and curve.steps:
            self.stopper.learn(curve, reward)
            self._accuracies.add(Partial(curve.query, curve.accuracies), accuracy)

    def _extended(self, rung: Rung) -> Curve:
        curve = self._curves[rung.number]
        return replace(
            curve,
            steps=(*curve.steps, rung.step),
            accuracies=(*curve.accuracies, rung.accuracy),
            rewards=(*curve.rewards, rung.reward),
        )

    def _estimate(self, curve: Curve) -> float:
        """The accuracy that it would have reached, for the proposer to learn from."""
        if self._accuracies.count(len(curve.steps)) < 2:
            return curve.accuracies[-1]
        model = self._accuracies.after(len(curve.steps))
        mean, _ = model.predict([Partial(curve.query, curve.accuracies)])
        least, most = model.warp.extent
        return float(np.clip(model.warp.values(mean)[0], min(least, curve.accuracies[-1]), most))
