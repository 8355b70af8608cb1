"""Splits of an audited table in which related rows never lie on both sides."""

from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Bools, Ints
from pulsegate.common.errors import InputError
from pulsegate.models.lab.evaluation.audit import Audit

MOST_GROUPS = 100


@dataclass(frozen=True)
class Fold:
    name: str
    train: Ints
    test: Ints


def stratified_folds(audit: Audit, folds: int, repeats: int, seed: int) -> list[Fold]:
    """Deals the families of each class out in turn. A rare class lowers the number of folds."""
    labels, families = audit.dataset.labels, audit.families
    # A family with several labels counts for its rarest, which is the hardest to spread.
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    family_labels = labels[by_rarity][np.unique(families[by_rarity], return_index=True)[1]]
    counts = np.bincount(family_labels)
    folds = max(2, min(folds, int(counts[counts > 0].min())))
    rng, splits = np.random.default_rng(seed), []
    for repeat in range(repeats):
        dealt = np.lexsort((rng.random(len(family_labels)), family_labels)).argsort() % folds
        splits += [
            _fold(audit, str(repeat * folds + fold + 1), dealt[families] == fold) for fold in range(folds)
        ]
    return splits


def group_folds(audit: Audit) -> list[Fold]:
    """Leaves one group out at a time."""
    groups = np.unique(audit.dataset.groups)
    if not 2 <= len(groups) <= MOST_GROUPS:
        raise InputError(
            f"leaving one group out needs 2 to {MOST_GROUPS} groups, and there are {len(groups):,}. "
            "Give several files, or a `group=` column such as the hospital"
        )
    return [_fold(audit, audit.dataset.group_names[group], audit.dataset.groups == group) for group in groups]


def _fold(audit: Audit, name: str, tested: Bools) -> Fold:
    train = np.flatnonzero(~np.isin(audit.families, audit.families[tested]))
    if len(np.unique(audit.dataset.labels[train])) < 2:
        raise InputError(f"without the rows of '{name}' only one class is left to learn. Use other groups")
    return Fold(name, train, np.flatnonzero(tested))
