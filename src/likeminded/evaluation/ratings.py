"""The backtest of ratings: hide some, fit on the rest, and see who predicts them and their raters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.base_model import thread_count
from likeminded.core import display
from likeminded.core.arrays import Array, Bool, Float64, column_sizes, row_sizes, take
from likeminded.core.errors import DataError, one_of, seed_number, whole_number
from likeminded.core.metrics import SMALLEST_CELL, Estimate, Verdict, sum_replicates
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
from likeminded.evaluation.influence import CONTROLS, FEWEST_ADOPTERS, backtest_influence
from likeminded.io.schema import LINKS
from likeminded.ratings.agreement import SETTINGS as AGREEMENT
from likeminded.ratings.fitting import rated_evidence
from likeminded.ratings.raters import latest_ratings
from likeminded.shared_interests import SharedInterests

FEW_RATINGS = 5
GROUPS = {"all": "all test users", "few": f"users with under {FEW_RATINGS} known ratings"}
SHOWN_LEVEL = 0.9
"""The level of the intervals that the findings speak of."""

_LEVELS = (0.5, 0.8, 0.9, 0.95)
_BASELINES = {"biases": "user and item averages", "mean": "the mean of all ratings"}
_KEY = ["user_id", "item_id"]
_GROUP_COLUMNS = {"group": str, "users": int, "ratings": int}
_STANDINGS = {"better": "beats", "worse": "loses to", "unclear": "is not clearly different from"}
_ITEM_EFFECTS = {"better": "helps", "worse": "hurts", "unclear": "makes no clear difference"}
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
        `influence`, `influence_leads` and `influence_control`. `save_report` makes a page of it.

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
    coverage = dict(_coverage(models[DEFAULT], test, groups))
    influence, control = backtest_influence(state, hidden, k, rng)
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
        agreement=models[DEFAULT].summary["agreement"],
    )
    return RatingsEvaluation(
        setup=setup,
        errors=as_frame(errors, **_GROUP_COLUMNS, method=str, metric=str),
        gains=as_frame(leads(errors, lower_is_better=True), **_GROUP_COLUMNS, method=str, metric=str),
        coverage=as_frame(coverage, **_GROUP_COLUMNS, level=float, width=float),
        influence=as_frame(influence, items=int, method=str, metric=str),
        influence_leads=as_frame(leads(influence), items=int, method=str, metric=str),
        influence_control=as_frame(control, items=int, links=str, metric=str),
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
    agreement: dict[str, float]  # Of linked users in taste and generosity, in standard errors above chance.


@dataclass(frozen=True, eq=False, repr=False)
class RatingsEvaluation(Result):
    """The figures of a backtest of ratings, and what they say.

    Every frame ends in `value, low, high`. The first three start with `group, users, ratings`, and the last
    three with `items`.
    """

    setup: Setup
    errors: pl.DataFrame  # `method, metric`
    gains: pl.DataFrame  # `method, metric`: that method's error minus the default's.
    coverage: pl.DataFrame  # `level, width`: the share of hidden ratings within the default's intervals.
    influence: pl.DataFrame  # `method, metric`
    influence_leads: pl.DataFrame  # `method, metric`: the default minus that method.
    influence_control: pl.DataFrame
    """`links, metric`: the lead over follower count on `real` links, on `shuffled` ones, and `beyond`."""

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
            ours, theirs = (self.rmse(name, group) for name in (DEFAULT, best))
            subject = label(DEFAULT) if group == "all" else f"For {GROUPS[group]}, it"
            yield (
                f"{subject} {_STANDINGS[gain.verdict]} the best baseline, {_BASELINES[best]}: it is "
                f"typically off by {ours.texts()[0]} in rating against {theirs.texts()[0]} (RMSE), "
                f"{_reduction(gain, theirs.value)}."
            )
        gain = self.gain("paper")
        yield (
            f"It {_STANDINGS[gain.verdict]} our reconstruction of the paper's method, with "
            f"{_reduction(gain, self.rmse('paper').value)}."
        )
        if self.setup.links:
            gain = self.gain("no_links")
            yield f"{_LINK_EFFECTS[gain.verdict]}: they give {_reduction(gain, self.rmse('no_links').value)}."
            yield self._agreement_finding()
        held = estimate(self.coverage, group="all", level=SHOWN_LEVEL)
        yield f"The model's {SHOWN_LEVEL:.0%} intervals hold {held.value:.1%} of the hidden ratings."
        yield from self._influence_findings()

    def _agreement_finding(self) -> str:
        alike = [name for name, z in self.setup.agreement.items() if z > AGREEMENT.least_z]
        if "taste" in alike:
            return f"Linked users are more alike than chance in {' and '.join(alike)}."
        subject = "Linked users are alike in generosity, but" if alike else "Linked users"
        return f"{subject} share no taste beyond chance, so the model has no shared interests to show."

    def _influence_findings(self) -> Iterator[str]:
        if not self.setup.links:
            yield "The fit knew no follows or friends, so neither links nor influence were tested."
            return
        if self.influence.is_empty():
            needs = f"{SMALLEST_CELL} known items with {FEWEST_ADOPTERS} or more hidden adopters"
            yield f"Influence was not tested: that takes {needs}."
            return
        reach = partial(estimate, metric="reach")
        ours, theirs = (reach(self.influence, method=name).value for name in (DEFAULT, "followers"))
        real, chance, beyond = (reach(self.influence_control, links=name) for name in CONTROLS)
        yield (
            f"The {self.setup.k} seed users picked to spread an item are followed by {ours:.1%} of its "
            f"later adopters, and the {self.setup.k} most followed users by {theirs:.1%}: a lead of "
            f"{_points(real)}."
        )
        control = f"On shuffled links the lead is {100 * chance.value:+.1f} points"
        if real.verdict == beyond.verdict == "better":
            yield f"{control}, so {_points(beyond)} are owed to who follows whom."
        else:
            yield (
                f"No lead is clearly owed to who follows whom, so there is no sign of influence. {control}, "
                f"and real links add {_points(beyond)}."
            )
        if "liked_reach" in self.influence["metric"]:
            # Seeds that merely vary from item to item can beat a fixed set, so it takes a lead over both.
            over = partial(estimate, self.influence_leads, metric="liked_reach")
            rival = min(("any_item", "other_item"), key=lambda name: over(method=name).low)
            lead = over(method=rival)
            yield (
                f"Choosing seeds for the item {_ITEM_EFFECTS[lead.verdict]}: against {label(rival)} that "
                "also skip those who have seen it, the lead among the adopters who like it is "
                f"{_points(lead)}."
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


def _reduction(gain: Estimate, error: float) -> str:
    """A gain as a share of the other method's error."""
    sign, word = (-1, "more") if gain.value < 0 else (1, "less")
    low, value, high = sorted(sign * one / (error or 1) for one in (gain.low, gain.value, gain.high))
    return f"{value:.1%} {word} error ({low:.1%} to {high:.1%})"


def _points(share: Estimate) -> str:
    """A difference between two shares, in percentage points."""
    return f"{100 * share.value:+.1f} points ({100 * share.low:+.1f} to {100 * share.high:+.1f})"
