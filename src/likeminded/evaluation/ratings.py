"""The backtest of ratings: hide some, fit on the rest, and see who predicts them and their raters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.base_model import thread_count
from likeminded.core import display
from likeminded.core.arrays import NOBODY, Array, Bool, Float64, Int32, column_sizes, row_sizes, take
from likeminded.core.errors import DataError, one_of, seed_number, whole_number
from likeminded.core.metrics import SMALLEST_CELL, Estimate, Verdict, aucs, sum_replicates
from likeminded.core.progress import track
from likeminded.core.ranking import Ranked
from likeminded.data.dataset import Dataset
from likeminded.data.fold import BacktestFolds
from likeminded.data.periods import Instant, Periods, instant
from likeminded.evaluation.backtest import (
    DEFAULT,
    MOST_K,
    Backtest,
    Keys,
    Result,
    Score,
    as_frame,
    by_method,
    check_dataset,
    estimate,
    label,
    leads,
    run,
    undated_note,
)
from likeminded.evaluation.baselines import bias_ratings
from likeminded.io.schema import LINKS
from likeminded.ratings.fitting import RatingsState, rated_evidence
from likeminded.ratings.influence import Seeds, adoption_chances, item_vector
from likeminded.ratings.raters import latest_ratings
from likeminded.shared_interests import SharedInterests

FEW_RATINGS = 5
GROUPS = {"all": "all test users", "few": f"users with under {FEW_RATINGS} known ratings"}
FEWEST_ADOPTERS = 3
SHOWN_LEVEL = 0.9
"""The level of the intervals that the findings speak of."""

_LEVELS = (0.5, 0.8, 0.9, 0.95)
_BASELINES = ("biases", "mean")
_MOST_ITEMS = 300
_KEY = ["user_id", "item_id"]
_GROUP_COLUMNS = {"group": str, "users": int, "ratings": int}
_STANDINGS = {"better": "beats", "worse": "loses to", "unclear": "is not clearly different from"}
_LINK_EFFECTS = {"better": "Links help", "worse": "Links hurt", "unclear": "Links make no clear difference"}


def evaluate_ratings(
    data: Dataset,
    *,
    k: int = 10,
    split: str = "time",
    as_of: Instant | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> "RatingsEvaluation":
    """Backtest `SharedInterests`: its ratings against baselines, and its seeds against the most followed.

    Args:
        data: The tables, with a `rating` column in `events`.
        k: How many seed users each ranking of influence picks, at most 1,000.
        split: "time" hides the latest fifth of the ratings. "random", or undated events, hide a random fifth.
        as_of: Ignore everything from this time on. The test's cut comes before it.
        seed: It picks what is hidden at random, and seeds every fit.
        threads: By default, all cores. The result never depends on it.

    Returns:
        A result that prints as its findings, with a `verdict` and the frames `errors`, `gains`, `coverage`,
        `influence` and `influence_leads`. `save_report` makes a page of it.

    Example:
        >>> result = lm.evaluate_ratings(lm.synthesize(100))
        >>> result.errors.filter(group="all", metric="rmse")["method"].to_list()
        ['best', 'paper', 'no_links', 'biases', 'mean']
    """
    check_dataset("evaluate_ratings", data)
    k, by_time = whole_number("k", k, 1, MOST_K), one_of("split", split, ("time", "random")) == "time"
    seed, threads = seed_number(seed), thread_count(threads)
    rng = np.random.default_rng(seed)
    backtest, hidden = hide_ratings(data, Periods.parse(as_of, None, None), rng, by_time=by_time)
    test, end = hidden.drop_nulls("rating"), backtest.periods.as_of

    def fit(method: str, without: Sequence[str] = ()) -> SharedInterests:
        cut = None if end is None else instant(end)
        return backtest.fit(SharedInterests(method=method, as_of=cut, seed=seed, threads=threads), without)

    models = {DEFAULT: fit(DEFAULT), "paper": fit("paper")}
    state = models[DEFAULT]._fitted  # The baselines and the rankings of influence are no public answers.
    all_users, scale, truth = state.cache.all_users, state.parameters.scale, test["rating"].to_numpy()
    user_rows = state.evidence.users.rows(test["user_id"])
    item_rows = state.evidence.items.rows(test["item_id"])
    guesses = {name: model.predict(test)["rating"].to_numpy() for name, model in models.items()}
    if state.sizes["links"]:
        guesses["no_links"] = fit(DEFAULT, LINKS).predict(test)["rating"].to_numpy()
    guesses["biases"] = bias_ratings(state, user_rows, item_rows, rng)
    guesses["mean"] = np.full(test.height, scale.mean)

    known_counts = take(row_sizes(all_users.ratings), user_rows, 0)
    groups = dict(_rater_groups(test["user_id"], known_counts))
    errors = run({name: np.abs(guess - truth) for name, guess in guesses.items()}, groups, _error_metrics)
    coverage, influence = dict(_coverage(models[DEFAULT], test, groups)), _influence(state, hidden, k, rng)
    setup = Setup(
        k=k,
        seed=seed,
        cut=backtest.cut_text,
        dated=end is not None,
        known_ratings=state.sizes["ratings"],
        links=state.sizes["links"],
        hidden_ratings=test.height,
        test_users=test["user_id"].n_unique(),
        new_user_share=float(np.mean(known_counts == 0)),
        new_item_share=float(np.mean(take(column_sizes(all_users.ratings), item_rows, 0) == 0)),
        undated_links=backtest.undated(LINKS),
        chosen={name: model.summary["chosen"] for name, model in models.items()},
    )
    return RatingsEvaluation(
        setup=setup,
        errors=as_frame(errors, **_GROUP_COLUMNS, method=str, metric=str),
        gains=as_frame(leads(errors, lower_is_better=True), **_GROUP_COLUMNS, method=str, metric=str),
        coverage=as_frame(coverage, **_GROUP_COLUMNS, level=float, width=float),
        influence=as_frame(influence, items=int, method=str, metric=str),
        influence_leads=as_frame(leads(influence), items=int, method=str, metric=str),
    )


@dataclass(frozen=True)
class Setup:
    """What was hidden, and how the models were fitted."""

    k: int
    seed: int
    cut: str | None  # None where pairs were hidden at random.
    dated: bool
    known_ratings: int
    links: int
    hidden_ratings: int
    test_users: int
    new_user_share: float  # Of the hidden ratings, the share by users without a known rating.
    new_item_share: float
    undated_links: tuple[str, ...]  # Tables that a time cut could not cut.
    chosen: dict[str, dict[str, float]]  # What each method settled on.


@dataclass(frozen=True, eq=False, repr=False)
class RatingsEvaluation(Result):
    """The figures of a backtest of ratings, and what they say.

    Every frame ends in `value, low, high`. The first three start with `group, users, ratings`, and the last
    two with `items`.
    """

    setup: Setup
    errors: pl.DataFrame  # `method, metric`
    gains: pl.DataFrame  # `method, metric`: that method's error minus the default's.
    coverage: pl.DataFrame  # `level, width`: the share of hidden ratings within the default's intervals.
    influence: pl.DataFrame  # `method, metric`
    influence_leads: pl.DataFrame  # `method, metric`: the default minus that method.

    def best_baseline(self, group: str = "all") -> str:
        """The baseline with the lowest RMSE among those users."""
        return min(_BASELINES, key=lambda name: self.rmse(name, group).value)

    def rmse(self, method: str, group: str = "all") -> Estimate:
        return estimate(self.errors, group=group, method=method, metric="rmse")

    def gain(self, method: str | None = None, group: str = "all") -> Estimate:
        """How much lower the default's RMSE is than that of the method, or of the best baseline."""
        return estimate(self.gains, group=group, method=method or self.best_baseline(group), metric="rmse")

    @property
    def verdict(self) -> Verdict:
        """The default against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.gain().verdict

    def __repr__(self) -> str:
        return f"<RatingsEvaluation of {self.setup.hidden_ratings:,} ratings: {self.verdict}>"

    def _main_table(self) -> str:
        return display.table(by_method(self.errors.filter(group="all"), {"rmse": "RMSE", "mae": "MAE"}))

    def _findings(self) -> Iterator[str]:
        for group in self.errors["group"].unique(maintain_order=True):
            best, gain = self.best_baseline(group), self.gain(group=group)
            ours, theirs = (self.rmse(name, group).texts()[0] for name in (DEFAULT, best))
            subject = "The default" if group == "all" else f"For {GROUPS[group]}, it"
            yield (
                f"{subject} {_STANDINGS[gain.verdict]} the best baseline, {label(best)}: RMSE is {ours} "
                f"against {theirs}, a gain of {gain.text('+')}."
            )
        gain = self.gain("paper")
        yield f"It {_STANDINGS[gain.verdict]} the paper's method: the gain is {gain.text('+')}."
        if self.setup.links:
            gain = self.gain("no_links")
            effect = _LINK_EFFECTS[gain.verdict]
            yield f"{effect}: the gain over the same model without them is {gain.text('+')}."
        held = estimate(self.coverage, group="all", level=SHOWN_LEVEL)
        yield f"Its {SHOWN_LEVEL:.0%} intervals hold {held.value:.1%} of the hidden ratings."
        yield self._influence_finding()

    def _influence_finding(self) -> str:
        if not self.setup.links:
            return "The fit knew no follows or friends, so neither links nor influence were tested."
        if self.influence.is_empty():
            needs = f"{SMALLEST_CELL} known items with {FEWEST_ADOPTERS} or more hidden adopters"
            return f"Influence was not tested: that takes {needs}."
        reach = partial(estimate, metric="reach")
        ours, theirs = (reach(self.influence, method=name).value for name in (DEFAULT, "followers"))
        lead = reach(self.influence_leads, method="followers")
        return (
            f"The influence ranking {_STANDINGS[lead.verdict]} follower count: {ours:.1%} of an item's "
            f"hidden adopters follow one of its {self.setup.k} seeds, against {theirs:.1%}, a difference of "
            f"{lead.text('+')}."
        )

    def _notes(self) -> Iterator[str]:
        setup = self.setup
        hidden = f"was hidden, with {setup.hidden_ratings:,} ratings by {setup.test_users:,} users"
        if setup.cut is None:
            yield f"A random fifth of the pairs {hidden}. That is easier than telling the future."
        else:
            yield f"Everything dated from {setup.cut} on {hidden} for items that were new to them."
        yield (
            f"Of those ratings, {setup.new_user_share:.0%} are by users and {setup.new_item_share:.0%} for "
            "items without a known rating. They stay in the test."
        )
        if setup.cut is None and setup.dated and setup.links:
            yield "The influence ranking looks for who adopts next, so only a time split tests it fairly."
        if setup.undated_links:
            yield undated_note(setup.undated_links)
        yield (
            "Brackets hold 95% intervals over users, or for influence over items, but not the luck of a fit. "
            f"Groups of fewer than {SMALLEST_CELL} are left out."
        )


def hide_ratings(
    data: Dataset, asked: Periods, rng: Generator, *, by_time: bool
) -> tuple[Backtest, pl.DataFrame]:
    """Hide the latest fifth of the ratings if `by_time` and the dates allow, else a random fifth of pairs.

    Returns:
        The backtest, and `user_id, item_id, rating` of each pair without a known event. Some are unrated.
    """
    evidence, periods = rated_evidence(data, asked)
    times = latest_ratings(evidence.events)[0].time if by_time else None
    fold = BacktestFolds().by_ratings(evidence, periods, times, rng)
    events = evidence.events.where(fold.truth()[0][evidence.events.left, evidence.events.right] > 0)
    ids = {"user_id": evidence.users.texts(events.left), "item_id": evidence.items.texts(events.right)}
    rows = pl.DataFrame({**ids, "rating": events.rating}, nan_to_null=True)
    hidden = rows.group_by(_KEY, maintain_order=True).agg(pl.col("rating").drop_nulls().last())
    if (users := hidden.drop_nulls("rating")["user_id"].n_unique()) < SMALLEST_CELL:
        raise DataError(
            f"{data.sources['events'].name}: too few ratings for a backtest. It takes {SMALLEST_CELL} test "
            f"users, and hiding a fifth of the ratings gives {users}. Export more."
        )
    return Backtest.prepare(fold, data), hidden


@dataclass(frozen=True)
class _Group:
    """A group of test users."""

    members: Bool  # For each hidden rating, whether it is theirs.
    users: Array  # For each of those, its user, numbered from 0.

    def mean(self, values: Array) -> Float64:
        """The replicates of the mean over their ratings, leaving out one user at a time."""
        sums, counts = np.bincount(self.users, values[self.members]), np.bincount(self.users)
        return np.maximum(sum_replicates(sums), 0) / sum_replicates(counts)


def _rater_groups(user_ids: pl.Series, known_counts: Array) -> Iterator[tuple[Keys, _Group]]:
    """Each `group, users, ratings` that is large enough to show. The arguments are by hidden rating."""
    for name, members in ("all", known_counts >= 0), ("few", known_counts < FEW_RATINGS):
        distinct, users = np.unique(user_ids.rank("dense").to_numpy()[members], return_inverse=True)
        if len(distinct) >= SMALLEST_CELL:
            yield (name, len(distinct), len(users)), _Group(members, users)


def _error_metrics(errors: Array, group: _Group) -> dict[str, Score]:
    rmse, mae = np.sqrt(group.mean(errors**2)), group.mean(errors)
    return {"rmse": Score(rmse, (0, np.inf)), "mae": Score(mae, (0, np.inf))}


def _coverage(
    model: SharedInterests, test: pl.DataFrame, groups: dict[Keys, _Group]
) -> Iterator[tuple[Keys, Score]]:
    """For each level and group, the intervals' mean width, and the share of hidden ratings that they hold."""
    for level in _LEVELS:
        low, high = model.predict(test, level=level).select("low", "high")
        held, widths = test["rating"].is_between(low, high).to_numpy(), (high - low).to_numpy()
        for keys, group in groups.items():
            yield (*keys, level, group.mean(widths)[0]), Score(group.mean(held))


def _influence(state: RatingsState, hidden: pl.DataFrame, k: int, rng: Generator) -> dict[Keys, Score]:
    """Each ranking's reach and AUC as means over items, by `items, method, metric`."""
    cases, rankings = _adopters(state, hidden, rng), _Rankings(state, k)
    by_item = [rankings.test(item, adopters) for item, adopters in track("Testing influence", cases)]
    scores: dict[Keys, Score] = {}
    for metric, names in by_item[0].items() if by_item else ():
        methods = {name: np.array([one[metric][name] for one in by_item]) for name in names}
        defined = ~np.isnan(methods[DEFAULT])
        if (count := int(defined.sum())) >= SMALLEST_CELL:
            scores |= run(methods, {(count,): defined}, partial(_mean_over_items, metric))
    return scores


def _mean_over_items(metric: str, values: Array, defined: Bool) -> dict[str, Score]:
    return {metric: Score(sum_replicates(values[defined]) / sum_replicates(np.ones(defined.sum())))}


def _adopters(state: RatingsState, hidden: pl.DataFrame, rng: Generator) -> list[tuple[int, Int32]]:
    """Some known items, each with its hidden adopters. One who is unknown, `NOBODY`, cannot be reached."""
    if not state.cache.all_users.followers.nnz:
        return []
    users, items = state.evidence.users.rows(hidden["user_id"]), state.evidence.items.rows(hidden["item_id"])
    by_item = pl.DataFrame({"item": items, "user": users}).group_by("item").agg("user").sort("item")
    able = by_item.filter(pl.col("item") != NOBODY, pl.col("user").list.len() >= FEWEST_ADOPTERS)
    chosen = able[rng.permutation(able.height)[:_MOST_ITEMS]]
    return [(item, np.array(adopters, np.int32)) for item, adopters in chosen.iter_rows()]


class _Rankings:
    """The rankings of influence, over the users who have followers."""

    def __init__(self, state: RatingsState, k: int) -> None:
        self._state, self._k, followers = state, k, state.cache.all_users.followers
        self._users = np.flatnonzero(row_sizes(followers))
        self._followers = followers[self._users]
        self._widest = Seeds.covering(self._followers, np.ones(followers.shape[0]), k).rows

    def test(self, item: int, adopters: Int32) -> dict[str, dict[str, float]]:
        """By metric and ranking, how well it finds the users whose followers went on to adopt one item."""
        state, followers, k = self._state, self._followers, self._k
        chances = adoption_chances(state, item)
        asked = self._users, item_vector(state, item), state.parameters.scale
        phi, eta = state.equations.phi.scores(*asked), state.equations.eta.scores(*asked)
        scores: dict[str, Array] = {"followers": row_sizes(followers), "phi": phi, "eta": eta}
        seeds = {DEFAULT: Seeds.covering(followers, chances, k).rows, "coverage": self._widest}
        seeds |= {name: Ranked.from_dense(s.astype(np.float32)[None], k).rows for name, s in scores.items()}
        followed = followers @ np.bincount(adopters[adopters != NOBODY], minlength=followers.shape[1]) > 0
        scores = {DEFAULT: followers @ chances, **scores}
        reach = {name: np.isin(adopters, followers[rows].indices).mean() for name, rows in seeds.items()}
        areas = {name: aucs(followed, score, [np.ones(len(score))])[0] for name, score in scores.items()}
        return {"reach": reach, "auc": areas}
