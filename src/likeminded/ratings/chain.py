"""The default method's Gibbs chain: the solver's sweeps, with draws of the precisions between them."""

from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.ratings.solver import OWN, Problem, Solver, Unknowns
from likeminded.ratings.terms import COUNTS, FOLLOWEES, FOLLOWERS, INTERCEPT

_SPREADS = {OWN: 0.25, FOLLOWEES: 0.03, FOLLOWERS: 0.03}
"""Prior standard deviations, or where they are drawn, their starting points. Links start with little to say:
on sparse data the chain stays near its start, and must not show a shared part without evidence."""

_OTHER_SPREAD, _LINK_SPREAD = 0.1, 0.5
_START_SHARING = 0.05
_STEADINESS = 10
"""A user's noise precision has a Gamma(10, 10) prior, and multiplies one that all users share."""


class Chain:
    def __init__(self, problem: Problem, users: Unknowns, items: Unknowns, rng: Generator) -> None:
        self.solver, self._rng = Solver(problem, users, items, _LINK_SPREAD**-2, biased=True), rng
        self.precision = 1.0
        self._counts = np.bincount(problem.users.rows, minlength=len(problem.users))
        self._by_user = np.ones(len(self._counts))

    @classmethod
    def start(cls, problem: Problem, facets: int, rng: Generator) -> Self:
        sides = problem.users, problem.items
        penalties = {name: _usual_penalty(name) for side in sides for name in (OWN, *side.members)}
        users, items = (Unknowns.start(side, facets + 1, penalties, _START_SHARING, rng) for side in sides)
        return cls(problem, users, items, rng)

    def step(self) -> None:
        self.solver.sweep(self._rng)
        self._draw_precisions()
        # Under a fixed prior that is too tight, links would be used as spare room for users' own taste, and
        # show a shared part where there is none. The items' taste facets stay fixed, which sets the scale.
        self._draw_penalties(self.solver.users, slice(None))
        self._draw_penalties(self.solver.items, slice(1))

    def _draw_precisions(self) -> None:
        rng, rows = self._rng, self.solver.problem.users.rows
        squares = np.bincount(rows, np.square(self.solver.residuals), len(self._counts))
        self.precision = rng.gamma(1 + len(rows) / 2) / (1 + np.sum(self._by_user * squares) / 2)
        self._by_user = rng.gamma(_STEADINESS + self._counts / 2) / (
            _STEADINESS + self.precision * squares / 2
        )
        self.solver.precisions[:] = (self.precision * self._by_user).astype(np.float32)[rows]

    def _draw_penalties(self, side: Unknowns, facets: slice) -> None:
        for name, terms in side.terms.items():
            if name not in (INTERCEPT, COUNTS):
                rates = 1 / _usual_penalty(name) + np.square(terms[facets]).sum(axis=1, dtype=np.float64) / 2
                side.penalties[name][facets] = self._rng.gamma(1 + terms.shape[1] / 2, 1 / rates)


def _usual_penalty(name: str) -> float:
    return _SPREADS.get(name, _OTHER_SPREAD) ** -2
