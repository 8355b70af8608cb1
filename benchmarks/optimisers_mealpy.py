"""The peer's side of `benchmarks.optimisers`. It runs in mealpy's environment, which has no pulsegate."""

import importlib
import json
import sys
import time
from typing import Any

import numpy as np

CLASSES = {"EHO": "OriginalEHO", "MFO": "OriginalMFO", "ABC": "OriginalABC"}


def main(problem_path: str, name: str, population: int, epochs: int, seed: int) -> None:
    mealpy = importlib.import_module("mealpy")
    with np.load(problem_path) as problem:
        inputs, truth = np.ascontiguousarray(problem["features"].T), problem["truth"]
    evaluations = 0

    def log_loss(position: Any) -> float:
        nonlocal evaluations
        evaluations += 1
        weights = position.astype(np.float32)
        hidden = np.tanh(weights[:208].reshape(16, 13) @ inputs + weights[208:224, None])
        logits = weights[224:272].reshape(3, 16) @ hidden + weights[272:, None]
        logits -= logits.max(axis=0)
        return float(np.log(np.exp(logits).sum(axis=0)).sum() - np.vdot(logits, truth)) / len(inputs.T)

    bounds = mealpy.FloatVar(lb=[-3.0] * 275, ub=[3.0] * 275)
    optimiser = getattr(getattr(mealpy, name), CLASSES[name])(epoch=epochs, pop_size=population)
    started = time.process_time()
    best = optimiser.solve(
        {"obj_func": log_loss, "bounds": bounds, "minmax": "min", "log_to": None}, seed=seed
    )
    result = {"cpu_s": time.process_time() - started, "evaluations": evaluations, "cost": best.target.fitness}
    print(json.dumps(result | {"position": best.solution.tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:6]))
