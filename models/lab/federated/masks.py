"""Federated M-ABC + kNN. A kNN model is its rows, so the sites share only the choice of features."""

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Selector, Stage, sample_rows
from pulsegate.models.lab.federated.messages import Counts, Judge, Mask, Plan, Search, Sums
from pulsegate.models.lab.federated.scaling import common_scaler
from pulsegate.models.lab.federated.sites import Sites
from pulsegate.models.lab.networks.neighbours import MaskJudge, NearestNeighbours
from pulsegate.models.lab.stages.selection import SwarmSelector

MOST_ROUNDS = 6
MOST_JUDGED_ROWS = 2000


class SharedMask(Selector):
    """A site's part: it proposes masks, counts how each does, and keeps its own rows as the neighbours."""

    def begin(self, plan: Plan, sums: Sums) -> None:
        self._seed, self._scaler = plan.seed, common_scaler(sums, "standard")

    def take_rows(self, features: Floats, labels: Ints) -> None:
        self._features, self._labels = self._scaler.transform(features), labels
        self.n_features_in_ = features.shape[1]
        judged = sample_rows(len(labels), MOST_JUDGED_ROWS, self._seed)
        self._judge = MaskJudge(self._features[judged], labels[judged])

    def search(self, request: Search) -> Mask:
        selector = SwarmSelector(start=request.start, random_state=self._seed + request.round)
        return Mask(selector.fit(self._features, self._labels).support_.tolist())

    def judge(self, request: Judge) -> Counts:
        correct = len(self._judge) - self._judge.errors(np.array(request.masks))
        return Counts(correct.astype(int).tolist(), len(self._judge))

    def settle(self, mask: list[float]) -> list[Stage]:
        self.support_ = np.array(mask) > 0.5
        neighbours = NearestNeighbours(random_state=self._seed)
        return [self._scaler, self, neighbours.fit(self._transform(self._features), self._labels)]

    def fit(self, X: object, y: object) -> None:
        raise TypeError("a federation chooses this mask")


def choose_mask(sites: Sites, feature_count: int) -> list[float]:
    """From all features, move to the proposal with the most right answers in all, until none has more."""
    mask = [True] * feature_count
    for number in range(MOST_ROUNDS):
        proposals = sites.ask(
            Search(mask, number), Mask, lambda r: len(r.mask) == feature_count and any(r.mask)
        )
        winner = _most_correct(sites, [mask, *(reply.mask for reply in proposals.values())])
        if winner == mask:
            break
        mask = winner
    return list(map(float, mask))


def _most_correct(sites: Sites, masks: list[list[bool]]) -> list[bool]:
    counts = sites.ask(Judge(masks), Counts, lambda reply: len(reply.correct) == len(masks))
    return masks[int(np.sum([reply.correct for reply in counts.values()], axis=0).argmax())]
