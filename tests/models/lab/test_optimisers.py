import numpy as np
import pytest

from pulsegate.models.lab import optimisers
from pulsegate.models.lab.optimisers import BeeColony, MothFlame, RandomSearch

NAMES = "BeeColony", "BeetleSwarm", "CrowSearch", "ElephantHerding", "Genetic", "MothFlame", "WhiteShark"
OPTIMUM = np.random.default_rng(7).uniform(-4, 4, 10)
LOWER, UPPER = np.full(10, -5.0), np.full(10, 5.0)


def sphere(population):
    return ((population - OPTIMUM) ** 2).sum(axis=1)


def rastrigin(population):
    return sphere(population) + (10 - 10 * np.cos(2 * np.pi * (population - OPTIMUM))).sum(axis=1)


def rosenbrock(population):
    x = population - OPTIMUM + 1
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


@pytest.fixture(params=NAMES)
def kind(request):
    return getattr(optimisers, request.param)


@pytest.mark.parametrize("objective", [sphere, rastrigin, rosenbrock])
def test_beats_random_search_with_as_many_evaluations(kind, objective):
    for seed in range(2):
        result = kind().minimise(objective, LOWER, UPPER, seed=seed)
        chance = RandomSearch(iterations=result.evaluations // 30).minimise(
            objective, LOWER, UPPER, seed=seed
        )
        assert result.cost < 0.8 * chance.cost


def test_moving_and_scaling_the_problem_moves_the_result_alike(kind):
    here = kind(iterations=20).minimise(sphere, LOWER, UPPER)
    far = kind(iterations=20).minimise(lambda x: sphere((x - 1000) / 8), 8 * LOWER + 1000, 8 * UPPER + 1000)
    assert (far.position - 1000) / 8 == pytest.approx(here.position, abs=1e-6)


def test_stays_in_bounds_and_reports_the_best_that_it_saw(kind):
    seen = []

    def recorded(population):
        seen.append(population.copy())
        return sphere(population)

    result = kind(iterations=15).minimise(recorded, LOWER, 0)
    everything = np.concatenate(seen)
    assert everything.min() >= -5 and everything.max() <= 0
    assert result.evaluations == len(everything)
    assert result.cost == result.history[-1] == sphere(everything).min() == sphere(result.position[None])[0]
    assert (np.diff(result.history) <= 0).all()


def test_never_ends_worse_than_its_start(kind):
    assert kind(iterations=5).minimise(sphere, LOWER, UPPER, start=OPTIMUM).cost == 0


def test_one_seed_one_result(kind):
    costs = [kind(iterations=5).minimise(sphere, LOWER, UPPER, seed=seed).cost for seed in (1, 1, 2)]
    assert costs[0] == costs[1] != costs[2]


def test_a_cost_of_nan_never_wins(kind):
    result = kind(iterations=10).minimise(lambda x: np.where(x[:, 0] < 0, np.nan, sphere(x)), LOWER, UPPER)
    assert result.position[0] >= 0 and np.isfinite(result.cost)


def test_binary_bees_find_a_mask():
    wanted = np.arange(20) % 3 == 0
    result = BeeColony(binary=True).minimise(lambda x: ((x > 0.5) != wanted).sum(axis=1), np.zeros(20), 1)
    assert list(result.position > 0.5) == list(wanted)


def test_refuses_bad_bounds_and_an_objective_for_one_candidate():
    with pytest.raises(ValueError, match="bound"):
        MothFlame().minimise(sphere, UPPER, LOWER)
    with pytest.raises(ValueError, match="one cost for each row"):
        MothFlame().minimise(np.sum, LOWER, UPPER)
