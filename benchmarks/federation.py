"""Local-only, federated and pooled scores on the four UCI hospitals, as means over several seeds.

python -m benchmarks.federation DATA/tables --seeds 5
"""

import argparse
import time
from pathlib import Path
from statistics import mean
from typing import get_args

from pulsegate.models.lab.federated.coordinator import Study
from pulsegate.models.lab.federated.local import run_locally, sources_of
from pulsegate.models.lab.federated.messages import Describe, ModelName, Score
from pulsegate.models.lab.federated.outcome import SiteScores


def cell(scores: list[Score | None]) -> str:
    known = [score for score in scores if score]
    auc = mean(score.auc for score in known if score.auc is not None)
    return f"{auc:.3f} ({mean(score.accuracy for score in known):.1%})"


def row(name: str, runs: list[SiteScores]) -> str:
    cells = [cell([getattr(run, way) for run in runs]) for way in ("local", "federated", "pooled")]
    gaps = [(run.federated.auc or 0) - ((run.pooled and run.pooled.auc) or 0) for run in runs]
    gap = f"{mean(gaps):+.3f} ({min(gaps):+.3f} to {max(gaps):+.3f})"
    return f"| {name} | {runs[0].rows} | {' | '.join(cells)} | {gap} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    sources = sources_of(sorted(arguments.tables.glob("processed.*.data")))
    for model in get_args(ModelName):
        started_s = time.perf_counter()
        studies = [Study(model=model, reading=Describe(), seed=seed) for seed in range(arguments.seeds)]
        outcomes = [run_locally(sources, study) for study in studies]
        print(f"\n{model}, {(time.perf_counter() - started_s) / len(studies):.0f} s a run\n")
        print(
            "| Site | Rows | Local only | Federated | Pooled | AUC, federated less pooled |\n"
            + "|---" * 6
            + "|"
        )
        for site in sources:
            print(row(site, [outcome.sites[site] for outcome in outcomes]))
        print(row("weighted mean", [outcome.mean() for outcome in outcomes]), flush=True)


if __name__ == "__main__":
    main()
