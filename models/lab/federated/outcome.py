"""What a federation found, as JSON and as a table."""

import msgspec
import numpy as np

from pulsegate.models.lab.federated.messages import FOLDS, Score
from pulsegate.models.lab.federated.sites import printable
from pulsegate.models.tables.cells import listed


class SiteScores(msgspec.Struct):
    rows: int
    local: Score
    federated: Score
    pooled: Score | None = None
    """Known only where one machine holds all the tables."""


class Outcome(msgspec.Struct, kw_only=True):
    model: str
    target: str
    classes: tuple[str, ...]
    features: list[str]
    """Those that the final model uses."""
    sites: dict[str, SiteScores]
    left_out: dict[str, str]
    warnings: list[str]

    def mean(self) -> SiteScores:
        """Weighted by rows. An AUC over all rows at once would need each row's score to leave its site."""
        sites = list(self.sites.values())
        rows = [site.rows for site in sites]

        def weighted(scores: list[Score]) -> Score:
            aucs = [score.auc for score in scores if score.auc is not None]
            return Score(
                round(float(np.average([score.accuracy for score in scores], weights=rows)), 4),
                round(float(np.average(aucs, weights=rows)), 4) if len(aucs) == len(rows) else None,
            )

        pooled = [site.pooled for site in sites if site.pooled]
        local, federated = weighted([s.local for s in sites]), weighted([s.federated for s in sites])
        return SiteScores(sum(rows), local, federated, weighted(pooled) if pooled else None)

    def to_json(self) -> bytes:
        return msgspec.json.encode(msgspec.structs.asdict(self) | {"mean": self.mean()})

    def to_text(self) -> str:
        lines = [
            f"{self.model} predicts {self.target} ({listed(self.classes)}) from "
            f"{len(self.features)} features: {listed(self.features)}.",
            f"AUC (accuracy) on each site's held-out rows, over {FOLDS} folds:",
            "",
            *score_table([*self.sites.items(), ("weighted mean", self.mean())]),
            *(f"Left out {site}: {problem}." for site, problem in self.left_out.items()),
        ]
        return "\n".join(map(printable, lines))


def score_table(sites: list[tuple[str, SiteScores]]) -> list[str]:
    width = max(len(name) for name, _ in [("site", None), *sites])
    titles = ["local only", "federated", "pooled"][: 3 if sites[0][1].pooled else 2]
    lines = [f"{'site':<{width}}{'rows':>10}" + "".join(f"{title:>17}" for title in titles)]
    for name, own in sites:
        cells = [_cell(score) for score in (own.local, own.federated, own.pooled) if score]
        lines.append(f"{name:<{width}}{own.rows:>10,}" + "".join(f"{cell:>17}" for cell in cells))
    return lines


def _cell(score: Score) -> str:
    return ("none" if score.auc is None else f"{score.auc:.3f}") + f" ({score.accuracy:.1%})"
