"""EHO, MFO and ABC against mealpy's, training one 13-16-3 network (275 weights) on the Cleveland table.

python -m venv /tmp/mealpy && /tmp/mealpy/bin/pip install mealpy
python -m benchmarks.optimisers processed.cleveland.data /tmp/mealpy/bin/python
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.networks.gated import GatedNetwork
from pulsegate.models.lab.networks.population import Rows, mean_loss
from pulsegate.models.lab.optimisers import BeeColony, ElephantHerding, MothFlame, Objective, Optimiser
from pulsegate.models.lab.stages.scaling import ColumnScaler
from pulsegate.models.tables.dataset import load_dataset
from pulsegate.models.tables.reading import column_values, read_table

POPULATION = 50
WEIGHTS = 275
CONTESTS: dict[str, tuple[Optimiser, int, float]] = {
    # Ours; mealpy's epochs for about 10,000 evaluations; our most evaluations a member and iteration.
    "EHO": (ElephantHerding(population=POPULATION), 200, 1),
    "MFO": (MothFlame(population=POPULATION), 200, 1),
    "ABC": (BeeColony(population=POPULATION), 100, 2.2),
}


def training_rows(table: Path) -> Rows:
    """Three quarters of the rows, with the 13 columns as numbers in 0..1, and three levels."""
    dataset, cells = load_dataset([table], levels=3), read_table(table)
    values = np.column_stack([column_values(column, cells[column.name]) for column in dataset.schema.columns])
    kept = np.arange(len(values)) % 4 > 0
    return Rows.of(ColumnScaler("minmax").fit_transform(values[kept]), dataset.labels[kept])


def network_loss(rows: Rows) -> Objective:
    loss = mean_loss(GatedNetwork(13, (16,), 3), rows)

    def with_gates_open(population: Floats) -> Floats:
        return loss(np.concatenate([population, np.ones((len(population), 16))], axis=1, dtype=np.float32))

    return with_gates_open


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("mealpy_python")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    rows = training_rows(arguments.table)
    objective, peer_script = network_loss(rows), str(Path(__file__).with_name("optimisers_mealpy.py"))

    print("| | Evaluations a CPU second | mealpy | Ratio | Log loss | mealpy | Evaluations | mealpy |")
    print("|---" * 8 + "|")
    with tempfile.NamedTemporaryFile(suffix=".npz") as problem:
        np.savez(problem.name, features=rows.features, truth=np.eye(3, dtype=np.float32)[:, rows.labels])
        for name, (optimiser, epochs, per_member) in CONTESTS.items():
            runs = []
            for seed in range(arguments.seeds):
                settings = [problem.name, name, *map(str, (POPULATION, epochs, seed))]
                peer = json.loads(
                    subprocess.check_output([arguments.mealpy_python, "-I", peer_script, *settings])
                )
                if abs(objective(np.array([peer["position"]]))[0] - peer["cost"]) > 1e-4:
                    raise SystemExit("the two sides do not compute the same network")
                iterations = int((peer["evaluations"] / POPULATION - 1) / per_member)
                started = time.process_time()
                ours = replace(optimiser, iterations=iterations).minimise(
                    objective, [-3] * WEIGHTS, 3, seed=seed
                )
                rates = (
                    ours.evaluations / (time.process_time() - started),
                    peer["evaluations"] / peer["cpu_s"],
                )
                runs.append(
                    [
                        *rates,
                        rates[0] / rates[1],
                        ours.cost,
                        peer["cost"],
                        ours.evaluations,
                        peer["evaluations"],
                    ]
                )
            formats = ",.0f", ",.0f", ".1f", ".3f", ".3f", ",.0f", ",.0f"
            print(f"| {name} | {' | '.join(map(format, np.median(runs, axis=0), formats))} |")


if __name__ == "__main__":
    main()
