"""The backtest of influence: whose followers went on to adopt an item, on real links and on shuffled ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import stdtrit

from likeminded.core.arrays import NOBODY, Array, Bool, Int32, Sparse, canonical, column_sizes, row_sizes
from likeminded.core.metrics import SMALLEST_CELL, Estimate, aucs, sum_replicates
from likeminded.core.progress import track
from likeminded.core.ranking import Ranked
from likeminded.evaluation.backtest import DEFAULT, Keys, Score
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.influence import Prospects, Seeds, item_vector

FEWEST_ADOPTERS = 3
CONTROLS = ("real", "shuffled", "beyond")
"""The links on which the lead over follower count is taken. The last is the first minus the second."""

_MOST_ITEMS = 300
_SHUFFLE_RANGE = (4, 12)
_SHUFFLED_LINKS = 2_000_000  # In all shuffles together, as far as the range allows.
_BANDS_PER_DOUBLING = 4  # Of the number of followees. Users swap places within a band.

Figures = dict[str, dict[str, float]]  # By metric, and then by ranking.


def backtest_influence(
    state: RatingsState, hidden: pl.DataFrame, k: int, rng: Generator
) -> tuple[dict[Keys, Score], dict[Keys, Score]]:
    """Means over items: each ranking's by `items, method, metric`, and the lead's by `items, links, metric`.

    `hidden` holds `user_id, item_id, rating` of the adoptions that the model has not seen.
    """
    if len(cases := _cases(state, hidden, rng)) < SMALLEST_CELL:
        return {}, {}
    rankings, links = _Rankings(state, k), state.cache.all_users.followers
    count = int(np.clip(_SHUFFLED_LINKS // links.nnz, *_SHUFFLE_RANGE))
    shuffles = [_with_places_swapped(links, rng) for _ in range(count)]
    pairs = [(case, cases[place - 1].item) for place, case in enumerate(cases)]  # Their order is random.
    tests = [rankings.test(case, other, shuffles) for case, other in track("Testing influence", pairs)]
    scores: dict[Keys, Score] = {}
    for metric, names in tests[0][0].items():
        figures = {name: np.array([one[metric][name] for one, _ in tests]) for name in names}
        if (defined := ~np.isnan(figures[DEFAULT])).sum() >= SMALLEST_CELL:
            scores |= {
                (defined.sum().item(), name, metric): _mean(one[defined]) for name, one in figures.items()
            }
    leads = np.array([one for _, one in tests])
    return scores, _controls(leads[:, 0], leads[:, 1:])


def _with_places_swapped(followers: Sparse, rng: Generator) -> Sparse:
    """Shuffle the links by giving each user the followees of another who has about as many.

    Audiences keep their sizes and overlaps, which decide much of the reach even if adoption is random.
    """
    bands = np.floor(_BANDS_PER_DOUBLING * np.log2(np.maximum(column_sizes(followers), 0.5)))
    others = np.empty(len(bands), np.int64)
    others[np.argsort(bands, kind="stable")] = np.lexsort((rng.random(len(bands)), bands))
    return canonical(followers[:, others])


@dataclass(frozen=True)
class _LuckyScore(Score):
    """A score whose interval also allows for the luck of one set of links, which all items share."""

    luck: float = 0.0  # Its standard deviation.
    freedom: int = 1

    def estimate(self, risk: float = 0.05) -> Estimate:
        plain, margin = super().estimate(risk), stdtrit(self.freedom, 1 - risk / 2) * self.luck
        below, above = (float(np.hypot(end - plain.value, margin)) for end in (plain.low, plain.high))
        return Estimate(plain.value, plain.value - below, plain.value + above)


def _controls(real: Array, by_chance: Array) -> dict[Keys, Score]:
    """The scores of `CONTROLS`, from each item's lead: on the real links, and as (items, shuffles)."""
    count = by_chance.shape[1]
    lead, control = _mean(real, (-1, 1)), _mean(by_chance.mean(axis=1), (-1, 1))
    luck, beyond = float(by_chance.mean(axis=0).std(ddof=1) * np.sqrt(1 + 1 / count)), lead.minus(control)
    scores = lead, control, _LuckyScore(beyond.replicates, beyond.bounds, luck, count - 1)
    return {(len(real), links, "reach"): score for links, score in zip(CONTROLS, scores, strict=True)}


def _mean(values: Array, bounds: tuple[float, float] = (0, 1)) -> Score:
    return Score(sum_replicates(values) / sum_replicates(np.ones(len(values))), bounds)


@dataclass(frozen=True)
class _Case:
    """An item and its hidden adopters. One who is unknown, `NOBODY`, cannot be reached."""

    item: int
    adopters: Int32
    pleased: Bool  # Of each adopter: whether they rated it no lower than the mean of all ratings.

    def reaches(self, followers: Sparse, seeds: dict[str, Int32]) -> Figures:
        """For each list of seeds, the share of the adopters who follow one, and that of the pleased ones."""
        reached = {name: np.isin(self.adopters, followers[rows].indices) for name, rows in seeds.items()}
        pleased = self.pleased.sum() or np.nan
        return {
            "reach": {name: one.mean() for name, one in reached.items()},
            "liked_reach": {name: one[self.pleased].sum() / pleased for name, one in reached.items()},
        }


def _cases(state: RatingsState, hidden: pl.DataFrame, rng: Generator) -> list[_Case]:
    """Some known items with enough hidden adopters."""
    if not state.cache.all_users.followers.nnz:
        return []
    users, items = state.evidence.users.rows(hidden["user_id"]), state.evidence.items.rows(hidden["item_id"])
    pleased = (hidden["rating"] >= state.parameters.scale.mean).fill_null(False)
    rows = pl.DataFrame({"item": items, "user": users, "pleased": pleased})
    by_item = rows.group_by("item").agg("user", "pleased").sort("item")
    able = by_item.filter(pl.col("item") != NOBODY, pl.col("user").list.len() >= FEWEST_ADOPTERS)
    chosen = able[rng.permutation(able.height)[:_MOST_ITEMS]].iter_rows()
    return [_Case(item, np.array(users, np.int32), np.array(pleased)) for item, users, pleased in chosen]


class _Rankings:
    """The rankings of influence."""

    def __init__(self, state: RatingsState, k: int) -> None:
        self._state, self._k, followers = state, k, state.cache.all_users.followers
        self._followed = np.flatnonzero(row_sizes(followers)).astype(np.int32)
        self._adopting_any = Prospects.estimate(state, None).adopting
        self._covering = Seeds.covering(followers, np.ones(followers.shape[0]), k).rows

    def test(self, case: _Case, other_item: int, shuffles: list[Sparse]) -> tuple[Figures, list[float]]:
        """How well each ranking finds the users whose followers adopted the item.

        Also the default's lead in reach over follower count: on the real followers, and then on each shuffle.
        """
        state, users, followers = self._state, self._followed, self._state.cache.all_users.followers
        prospects = Prospects.estimate(state, case.item)
        asked = users, item_vector(state, case.item), state.parameters.scale
        phi, eta = state.equations.phi.scores(*asked), state.equations.eta.scores(*asked)
        scores: dict[str, Array] = {"followers": row_sizes(followers)[users], "phi": phi, "eta": eta}
        tops = {name: users[self._top(score)] for name, score in scores.items()}
        ours = partial(Seeds.covering, weights=prospects.adopting, k=self._k, keenness=prospects.liking)
        # Nobody adopts an item twice. Skipping those who have it takes no taste, so these do too.
        unseen = ~state.adoption_history.has_seen(case.item)
        other = Prospects.estimate(state, other_item)
        rivals = {
            "any_item": Seeds.covering(followers, self._adopting_any * unseen, self._k).rows,
            "other_item": Seeds.covering(followers, other.adopting * unseen, self._k, other.liking).rows,
            "coverage": self._covering,
        }
        real = case.reaches(followers, {DEFAULT: ours(followers).rows, **rivals, **tops})
        controls = (
            case.reaches(one, {DEFAULT: ours(one).rows, "followers": tops["followers"]}) for one in shuffles
        )
        leads = [one["reach"][DEFAULT] - one["reach"]["followers"] for one in (real, *controls)]
        adopted = np.bincount(case.adopters[case.adopters != NOBODY], minlength=followers.shape[1])
        has_adopter, weights = (followers @ adopted)[users] > 0, [np.ones(len(users))]
        scores = {DEFAULT: (prospects.liking * (followers @ prospects.adopting))[users], **scores}
        areas = {name: aucs(has_adopter, one, weights)[0] for name, one in scores.items()}
        return real | {"auc": areas}, leads

    def _top(self, scores: Array) -> Int32:
        return Ranked.from_dense(scores.astype(np.float32)[None], self._k).rows
