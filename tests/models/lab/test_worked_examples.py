"""The formulas of the five systems, against values worked out independently of this code."""

import numpy as np
from pytest import approx

from pulsegate.models.lab.networks.anfis import Rules
from pulsegate.models.lab.networks.rbm import Machine
from pulsegate.models.lab.optimisers import bees, moths, sharks
from pulsegate.models.lab.stages.imfwkca import fuzzy_shares, weighted_distances


def close_to(expected):
    return approx(expected, abs=1e-5)


def test_rbm():
    machine = Machine(np.array([[0.5, -1], [0.25, 0.75]]), np.array([0.1, -0.2]), np.array([0, 0.3]))
    visible = np.array([1.0, 0.0])
    assert machine.energy(visible, np.ones(2)) == close_to(0.1)
    assert machine.hidden(visible) == close_to([0.622459, 0.331812])
    assert machine.free_energy(visible) == close_to(-1.477263)


def test_moth_flame():
    assert [moths.flames_in_use(30, iteration, 100) for iteration in (1, 25, 50, 100)] == [30, 23, 16, 1]
    assert moths.spiral(np.array([1.0]), np.array([3.0]), np.array([-0.5])) == close_to([1.786939])


def test_imfwkca():
    centres, weights = np.array([[0.0, 0], [3, 3]]), np.array([[0.5, 0.5], [0.8, 0.2]])
    distances = weighted_distances(np.array([[1.0, 2]]), centres, weights, beta=2)
    assert distances[0] == close_to([1.25, 2.6])
    assert fuzzy_shares(distances, 2)[0] == close_to([0.675325, 0.324675])


def test_anfis():
    rules = Rules(np.array([[0.0, 0], [2, 2]]), np.zeros((2, 2)), np.array([[[1.0, 1, 0]], [[2, -1, 1]]]))
    row = np.array([[1.0, 2]])
    assert np.exp(rules.log_firing(row))[:, 0] == close_to([0.082085, 0.606531])
    assert rules.outputs(row).item() == close_to(1.238406)


def test_white_shark():
    assert close_to((0.703465, 0.899268)) == (sharks.CONSTRICTION, sharks.WAVE_FREQUENCY)
    assert sharks.schedule(25, 100) == close_to((1.867879, 0.867879, 0.132731))
    assert sharks.mutation_rate(np.array([0.8, 0.6]), 0.7, 0.9, 0.01, 0.2) == close_to([0.081733, 0.2])
    assert sharks.mutation_rate(np.array([0.7]), 0.7, 0.7, 0.01, 0.2) == close_to([0.2])


def test_firefly():
    moved = bees.firefly_step(np.array([0.2, 0.9]), np.array([0.7, 0.4]), attraction=1, absorption=1)
    assert moved == close_to([0.503265, 0.596735])
