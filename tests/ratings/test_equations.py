"""Eq. 26 to 30 on three users and two facets, worked out by hand.

Ratings run from 1 to 5 with a mean of 4, so m = 0.75. Ana follows Bo and Cy, and Bo follows Cy.

    x: ana (0.2, -0.4), bo (-0.5, 0.5), cy (0.4, 0.2)
    w: ana to bo (0.4, 0.1), ana to cy (0.2, 0.3), bo to cy (0.5, 0.25)
    u: ana (0.2 - 0.2 + 0.08, -0.4 + 0.05 + 0.06) = (0.08, -0.29), bo (-0.3, 0.55), cy (0.4, 0.2)
    v: mild (0.5, -0.2), loud (4, 0)
"""

from dataclasses import replace

import numpy as np
import pytest
from fixtures import table

import likeminded as lm
from likeminded.ratings.fitting import build
from likeminded.ratings.parameters import Predictor


@pytest.fixture(scope="module")
def model():
    events = table("user_id item_id rating", "ana loud 1, ana mild 5, bo loud 5, cy loud 5")
    data = lm.Dataset(events, follows=table("user_id followee_id", "ana bo, ana cy, bo cy"))
    model = lm.SharedInterests(method="paper").fit(data)
    x, v = np.float32([[0.2, -0.4], [-0.5, 0.5], [0.4, 0.2]]), np.float32([[4, 0], [0.5, -0.2], [0, 0]])
    a = np.float32([[1.6, 0.8, 1.0], [0.4, 1.2, 0.5]])  # With g = 0.5, w = g a / followees.
    variances = {f"{name}_variances": np.full(2, 0.04) for name in ("own", "item", "link_term", "noise")}
    fitted = model._fitted
    parameters = replace(
        fitted.parameters,
        profiles=replace(fitted.parameters.profiles, own=x, items=v, g=np.full(2, 0.5), a=a, **variances),
        predictor=Predictor(np.zeros(3, np.float32), v, x, x / 2, a, np.eye(2), noise=0.04),
    )
    model._state = build(fitted.settings, fitted.evidence, parameters)
    return model


def by_user(rows, column):
    return pytest.approx(dict(rows.select("user_id", column).rows()), abs=1e-5)


def test_ratings_are_scaled_clipped_and_scaled_back(model):
    rows = model.predict([("ana", "mild"), ("bo", "loud"), ("cy", "loud"), ("dee", "mild"), ("ana", "new")])
    # Ana: u·v = 0.04 + 0.058, so 1 + 4 (0.75 + 0.098). Bo's 0.75 - 1.2 and Cy's 0.75 + 1.6 are clipped.
    assert rows["rating"].to_list() == pytest.approx([4.392, 1, 5, 4, 4], abs=1e-5)
    # Her own part is 4 (0.1 + 0.08), and the shared one 4 (-0.06 - 0.022).
    assert rows.select("baseline", "individual", "shared").row(0) == pytest.approx(
        (4, 0.72, -0.328), abs=1e-5
    )


def test_the_weights_are_given_by_link_and_facet(model):
    assert model.followee_weights(["bo", "ana"])[:, :4].rows() == [
        ("bo", "cy", 1, 0.5),
        ("bo", "cy", 2, 0.25),
        ("ana", "bo", 1, 0.4),
        ("ana", "bo", 2, 0.1),
        ("ana", "cy", 1, 0.2),
        ("ana", "cy", 2, 0.3),
    ]


def test_phi_and_eta(model):
    fitted = model._fitted
    loud, mild = ((np.arange(3), v, fitted.parameters.scale) for v in fitted.parameters.profiles.items[:2])
    # Bo: L = 0.25 and rho = (-0.2, 0.05). Cy: L = 0.625 and rho = (0.28, 0.11). Ana has no follower.
    assert fitted.equations.phi.scores(*mild) == pytest.approx([0, -0.11 + 0.1875, 0.118 + 0.46875], abs=1e-6)
    assert fitted.equations.phi.scores(*loud) == pytest.approx([0, 0, 0.625], abs=1e-6)
    # Bo: T = 0.5 and u·v = -0.26. Cy: T = 1.5 and u·v = 0.16.
    assert fitted.equations.eta.scores(*mild) == pytest.approx([0, -0.13 + 0.375, 0.24 + 1.125], abs=1e-6)
    assert fitted.equations.eta.scores(*loud) == pytest.approx([0, 0, 1.5], abs=1e-6)
    seeds = model.influencers("mild")
    assert (by_user(seeds, "phi"), by_user(seeds, "eta")) == ({"cy": 0.58675}, {"cy": 1.365})


def test_theta(model):
    # Ana differs from Bo in both signs and from Cy in the second, so Σ h w = (0.4, 0.4), P = 0.4 and
    # p = (0.032, -0.116). Bo differs from Cy in the first: P = 0.25 and p = (-0.15, 0).
    fitted = model._fitted
    mild = fitted.equations.theta.scores(
        np.arange(3), fitted.parameters.profiles.items[1], fitted.parameters.scale
    )
    assert mild == pytest.approx([0.016 + 0.0232 + 0.3, -0.075 + 0.1875, 0], abs=1e-6)


def test_a_person_is_the_ridge_solution_with_their_followees_prior(model):
    # Shared: 0.5 x_cy = (0.2, 0.1), so u·v = 0.08 of the scaled rating 0.25. Own: v 0.17 / (1 + 0.29).
    person = lm.Person(follows=["cy"], events=[{"item_id": "mild", "rating": 5}])
    parts = model.predict([(person, "mild")]).select("individual", "shared").row(0)
    assert parts == pytest.approx((4 * 0.29 * 0.17 / 1.29, 4 * 0.08), abs=1e-5)
