"""Neighbours that may leave a site: the rounded centres of small groups of similar people.

Merging each site's nearest rows would be exact. But it sends every patient to every site, and the distances
that come back locate those rows.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.federated import privacy
from pulsegate.models.lab.federated.messages import Group
from pulsegate.models.lab.federated.privacy import FEWEST_ALIKE
from pulsegate.models.lab.federated.scaling import statistics_of
from pulsegate.models.lab.networks.neighbours import NearestNeighbours, default_neighbours, squared_distances

MOST_GROUPS = 200
"""About so many for one fold of one site. A larger site makes larger groups."""
STEPS_PER_DEVIATION = 4
VOTERS_PER_NEIGHBOUR = 3
"""People in groups vote in blocs, so it takes more of them. Chosen on Pima, Framingham and cardio_train."""


def condense(features: Floats, labels: Ints, people: Ints, class_count: int) -> list[Group]:
    """Groups of one class where it has the people for that. Each person counts once, with their first row."""
    _, firsts = np.unique(people, return_index=True)
    features, labels = features[firsts], labels[firsts]
    if len(labels) < FEWEST_ALIKE:
        return []
    # The site's own spread sets the rounding: a coordinator's could be made fine enough to show a value.
    own = statistics_of(privacy.sums(features, firsts))
    is_sent, deviation = own.count > 0, np.where(own.deviation > 0, own.deviation, 1)
    filled = np.clip(np.where(np.isnan(features), own.mean, features), own.minimum, own.maximum)
    scaled = np.where(is_sent, (filled - own.mean) / deviation, 0)
    step = 2 ** np.round(np.log2(deviation / STEPS_PER_DEVIATION))

    size, members = max(FEWEST_ALIKE, len(labels) // MOST_GROUPS), np.full(len(labels), -1)
    classes = [
        rows for rows in pd.Series(labels).groupby(labels).indices.values() if len(rows) >= FEWEST_ALIKE
    ]
    groups = [
        rows[part] for rows in classes or [np.arange(len(labels))] for part in _alike(scaled[rows], size)
    ]
    for number, rows in enumerate(groups):
        members[rows] = number
    centres = np.array([scaled[rows].mean(axis=0) for rows in groups])
    members[members < 0] = squared_distances(scaled[members < 0], centres).argmin(axis=1)
    return [
        Group(
            np.where(is_sent, np.round(filled[rows].mean(axis=0) / step) * step, np.array(None)).tolist(),
            np.bincount(labels[rows], minlength=class_count).tolist(),
        )
        for rows in (members == number for number in range(len(groups)))
    ]


def _alike(points: Floats, size: int) -> list[Ints]:
    """Microaggregation: the farthest point and its nearest make a group, until too few are left for two."""
    left, groups = np.arange(len(points)), []
    while len(left) >= 2 * size:
        rest = points[left]
        farthest = rest[((rest - rest.mean(axis=0)) ** 2).sum(axis=1).argmax()]
        order = np.argsort(((rest - farthest) ** 2).sum(axis=1), kind="stable")
        groups.append(left[order[:size]])
        left = left[order[size:]]
    return [*groups, left]


class GroupNeighbours(NearestNeighbours):
    """The nearest groups vote, each with all its people."""

    def fit_groups(self, centres: Floats, counts: Floats) -> Self:
        people = counts.sum(axis=0)
        self.rows_, self.ballots_ = centres, np.asarray(counts, np.float64)
        self.n_features_in_ = centres.shape[1]
        self.classes_, self.class_share_ = np.arange(len(people)), np.asarray(people / people.sum())
        voters = VOTERS_PER_NEIGHBOUR * default_neighbours(people)
        self.neighbours_ = max(1, round(len(centres) * min(voters / people.sum(), 0.5)))
        return self

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        return [
            f"The {self.neighbours_} nearest of {len(self.rows_):,} groups vote. The model holds their "
            f"rounded centres, each of at least {FEWEST_ALIKE} rows."
        ]

    def _fit(self, features: Floats, labels: Ints) -> None:
        groups = condense(features, labels, np.arange(len(labels)), len(self.classes_))
        # The columns are standardised, so zero is the mean of one that was withheld.
        centres = np.nan_to_num(np.array([group.centre for group in groups], float))
        self.fit_groups(centres, np.array([group.counts for group in groups], float))
