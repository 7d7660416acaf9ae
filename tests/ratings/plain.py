"""The solver's plain twin: dense arrays, and each update taken from the objective itself."""

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import canonical
from likeminded.ratings.solver import OWN, Problem, Solver, Unknowns

LINK_PENALTY = 0.6


def random_solver(seed, *, biased, facets=2, g=0.5, users=7, items=5):
    rng = np.random.default_rng(seed)
    ratings = rng.normal(size=(users, items)) * (rng.random((users, items)) < 0.6)
    follows = (rng.random((users, users)) < 0.35) & ~np.eye(users, dtype=bool)
    designs = [
        {"more": canonical(sp.random_array((n, 3), density=0.5, rng=rng))} if biased else {}
        for n in (users, items)
    ]
    problem = Problem.build(
        canonical(ratings), canonical(follows * rng.uniform(0.5, 2, follows.shape)), *designs
    )
    sides = (
        Unknowns.start(side, {OWN: 0.3, "more": 0.7}, np.full(facets, float(g)), rng)
        for side in (problem.users, problem.items)
    )
    solver = Solver(problem, *sides, LINK_PENALTY, biased=biased)
    if biased:
        solver.precisions[:] = rng.uniform(0.5, 2, len(solver.precisions))
    return solver


class Twin:
    def __init__(self, solver, *, biased):
        self.problem, self.biased, self.precisions = solver.problem, biased, solver.precisions
        self.sides = solver.problem.users, solver.problem.items
        self.unknowns = [
            Unknowns(
                {name: z.astype(float) for name, z in one.terms.items()},
                one.penalties,
                one.a.astype(float),
                one.g,
            )
            for one in (solver.users, solver.items)
        ]
        self.links = [list(zip(*side.followers.nonzero(), strict=True)) for side in self.sides]
        self.designs = [{name: part.toarray() for name, part in side.members.items()} for side in self.sides]

    def values(self, side):
        unknowns, links = self.unknowns[side], self.links[side]
        own = unknowns.terms[OWN]
        values = own + sum(unknowns.terms[name] @ design for name, design in self.designs[side].items())
        for link, (followee, follower) in enumerate(links):
            count = sum(other == follower for _, other in links)
            values[:, follower] += unknowns.g * unknowns.a[:, link] / count * own[:, followee]
        return values

    def residuals(self):
        u, v = (self.values(side)[:, self.sides[side].rows] for side in (0, 1))
        return self.problem.ratings - (u[0] + v[0] + (u * v)[1:].sum(0) if self.biased else (u * v).sum(0))

    def objective(self):
        total = np.sum(self.precisions * self.residuals() ** 2)
        for one, side in zip(self.unknowns, self.sides, strict=True):
            total += LINK_PENALTY * np.sum((one.a - side.priors) ** 2)
            total += sum(one.penalties[name] @ np.sum(z**2, axis=1) for name, z in one.terms.items())
        return total

    def sweep(self, noise=lambda count: np.zeros(count)):
        for facet in range(len(self.unknowns[0].g)):
            for one, links, designs in zip(self.unknowns, self.links, self.designs, strict=True):
                for name in *designs, OWN:
                    for place, draw in enumerate(noise(one.terms[name].shape[1])):
                        self.update(one.terms[name][facet], place, draw)
                for link, draw in enumerate(noise(len(links)) if links else ()):
                    self.update(one.a[facet], link, draw)
                    one.a[facet, link] = max(one.a[facet, link], 0)

    def update(self, values, place, noise):
        """The objective is a parabola in any one unknown, so three points give its minimum and curvature."""
        heights = []
        for values[place] in -1, 0, 1:
            heights.append(self.objective())
        curvature = (heights[0] + heights[2]) / 2 - heights[1]
        values[place] = (heights[0] - heights[2]) / (4 * curvature) + noise / np.sqrt(curvature)
