"""Made-up tables of patients, and the lab's systems with swarms small enough for a test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pulsegate.models.lab.systems import make_system

EXCUSED_CHECKS = {
    "check_parameters_default_constructible": "a default optimiser is an object, though a frozen one",
    "check_sample_weight_equivalence_on_dense_data": "weights are relative, and training is random",
}


def patients(rows=160, seed=0):
    """The outcome follows pressure, smoking and the kind of pain, with noise; `shoe` means nothing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(30, 80, rows),
            "pressure": rng.normal(130, 18, rows).round(1),
            "shoe": rng.normal(41, 3, rows).round(2),
            "smoker": rng.choice(["no", "yes"], rows),
            "pain": rng.choice(["none", "dull", "sharp"], rows),
        }
    )
    risk = (table.pressure - 130) / 9 + 1.5 * (table.smoker == "yes") + 1.5 * (table.pain == "sharp") - 1.2
    table.loc[rng.random(rows) < 0.05, "age"] = np.nan
    return table.assign(outcome=np.where(risk + rng.normal(0, 1.2, rows) > 0, "ill", "healthy"))


def uci_rows(rows=60, seed=0):
    """Rows in the layout of the UCI heart files, graded 0 to 4."""
    rng = np.random.default_rng(seed)
    choices = [range(35, 75), (0, 1), (1, 2, 3, 4), range(100, 180), range(150, 350), (0, 1), (0, 1, 2)]
    choices += [range(90, 190), (0, 1), (0, 0.5, 1.4, 2.3), (1, 2, 3), (0, 1, 2, 3), (3, 6, 7), range(5)]
    return pd.DataFrame({position: rng.choice(values, rows) for position, values in enumerate(choices)})


def quick_system(name, **options):
    system = make_system(name, **options)
    iterations = 15 if options.get("as_published") else 3
    return system.set_params(optimiser=replace(system.optimiser, iterations=iterations))
