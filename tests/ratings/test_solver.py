from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ratings.plain import Twin, random_solver

from likeminded.ratings import solver as solving
from likeminded.ratings.training import WHOLE, RunningMean


def assert_agree(solver, twin):
    for ours, theirs in zip((solver.users, solver.items), twin.unknowns, strict=True):
        np.testing.assert_allclose(ours.a, theirs.a, atol=1e-3)
        for name, terms in ours.terms.items():
            np.testing.assert_allclose(terms, theirs.terms[name], atol=1e-3)
    np.testing.assert_allclose(solver.residuals, twin.residuals(), atol=1e-3)


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_sweeps_equal_those_of_the_plain_twin(seed, biased):
    solver = random_solver(seed, biased=biased)
    twin = Twin(solver, biased=biased)
    for _ in range(3):
        solver.sweep()
        twin.sweep()
    assert_agree(solver, twin)
    assert np.ptp(solver.users.a) > 0.01


def test_a_gibbs_sweep_equals_the_twins_with_the_same_noise(monkeypatch):
    monkeypatch.setattr(solving, "_drawn_sharing", lambda g, *_: g)
    solver, rng = random_solver(0, biased=True), np.random.default_rng(1)
    twin = Twin(solver, biased=True)
    solver.sweep(np.random.default_rng(1))
    twin.sweep(lambda count: rng.standard_normal(count, np.float32))
    assert_agree(solver, twin)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 1]))
def test_the_papers_objective_never_rises_and_no_weight_is_negative(seed, g):
    solver = random_solver(seed, biased=False, facets=4, g=g, users=12, items=9)
    heights = [Twin(solver, biased=False).objective()]
    for _ in range(12):
        solver.sweep()
        heights.append(Twin(solver, biased=False).objective())
    assert all(after <= before * (1 + 1e-6) for before, after in pairwise(heights))
    assert heights[-1] < 0.5 * heights[0]
    assert (solver.users.a >= 0).all()


def test_residuals_stay_true_through_a_long_chain_that_draws_g():
    solver, rng, sharings = random_solver(0, biased=True), np.random.default_rng(0), []
    for _ in range(300):
        solver.sweep(rng)
        sharings += list(solver.users.g)
    np.testing.assert_allclose(solver.residuals, Twin(solver, biased=True).residuals(), atol=1e-3)
    assert 0 < min(sharings) < 0.05 < 0.3 < max(sharings) <= 1


def test_the_running_mean_is_that_of_predictions_although_facets_turn():
    rng = np.random.default_rng(0)
    mean, items, wanted = RunningMean(np.full(30, 2), np.arange(1, 21), rank=3), rng.normal(size=(3, 20)), 0
    for _ in range(8):
        turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        v, (own, rest) = np.vstack([rng.normal(size=20), turn @ items]), rng.normal(size=(2, 4, 30))
        mean.add(
            {"own": np.float32(own), WHOLE: np.float32(own + rest)}, np.float32(v), np.array([1, 2, 2, 2.0])
        )
        wanted += (own[0][:, None] + v[0] + own[1:].T @ v[1:]) / 8
    biases, vectors, terms, covariance = mean.result()
    assert vectors.shape == (20, 4)
    np.testing.assert_allclose(biases + terms["own"] @ vectors.T, wanted, atol=1e-4)
    np.testing.assert_allclose(vectors @ covariance @ vectors.T, 1 + 2 * items.T @ items, atol=1e-3)
