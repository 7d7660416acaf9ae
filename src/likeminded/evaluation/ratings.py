"""The backtest of predicted ratings and of influence."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.base_model import thread_count
from likeminded.core.arrays import NOBODY, Array, Bool, Float64, Int32, row_sizes, take
from likeminded.core.errors import DataError, UsageError, one_of, seed_number, whole_number
from likeminded.core.metrics import SMALLEST_CELL, Estimate, Verdict, aucs, sum_replicates
from likeminded.core.progress import track
from likeminded.core.ranking import Ranked
from likeminded.core.threads import using
from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import CodedTable
from likeminded.data.periods import Instant, Periods, instant, instant_text
from likeminded.data.state import ModelSettings
from likeminded.evaluation.backtest import ESTIMATE, Account, undated_note
from likeminded.evaluation.baselines import bias_ratings
from likeminded.evaluation.lists import estimate
from likeminded.ratings.fitting import RatingsState, build, rated_evidence, train
from likeminded.ratings.influence import Seeds, adoption_chances, item_vector
from likeminded.ratings.predictions import predicted_columns
from likeminded.ratings.raters import latest_ratings

# SECTION: What the backtest of ratings hides.


LINK_TABLES = ("friends", "follows")
_HIDDEN_SHARE = 0.2
_KEY = ["user_id", "item_id"]


@dataclass(frozen=True)
class Split:
    known: Dataset
    periods: Periods  # For a fit on `known`.
    cut: int | None  # None where pairs were hidden at random.
    hidden: pl.DataFrame  # `user_id, item_id, rating` of each pair without a known event. Some are unrated.

    @classmethod
    def of(cls, data: Dataset, asked: Periods, rng: Generator, *, by_time: bool) -> Self:
        """The latest fifth of the ratings if `by_time` and the dates allow, else a random fifth of pairs."""
        evidence, periods = rated_evidence(data, asked)
        data = data if periods.as_of is None else data.before(instant(periods.as_of))
        events = data.tables["events"]
        cut = _cut_time(latest_ratings(evidence.events)[0]) if by_time else None
        if cut is None:
            pairs = events.select(_KEY).unique(maintain_order=True)
            lost = pairs.filter(rng.permutation(pairs.height) < _HIDDEN_SHARE * pairs.height)
            kept = events.join(lost, on=_KEY, how="anti", maintain_order="left")
            known = subset(data, {**data.tables, "events": kept})
        else:
            known = data.before(instant(cut))
        later = events.join(known.tables["events"], on=_KEY, how="anti", maintain_order="left")
        hidden = later.group_by(_KEY, maintain_order=True).agg(pl.col("rating").drop_nulls().last())
        as_of = None if "time" not in events else periods.as_of if cut is None else cut
        return cls(known, Periods(as_of), cut, hidden)._checked()

    @property
    def ratings(self) -> pl.DataFrame:
        return self.hidden.drop_nulls("rating")

    @property
    def without_links(self) -> Dataset:
        return subset(
            self.known, {n: table for n, table in self.known.tables.items() if n not in LINK_TABLES}
        )

    def _checked(self) -> Self:
        if (users := self.ratings["user_id"].n_unique()) < SMALLEST_CELL:
            raise DataError(
                f"{self.known.sources['events'].name}: too few ratings for a backtest. It takes "
                f"{SMALLEST_CELL} test users, and hiding a fifth of the ratings gives {users}. Export more."
            )
        return self


def _cut_time(rated: CodedTable) -> int | None:
    """Strictly after the first rating, so that something is known."""
    if rated.time is None or np.ptp(rated.time) == 0:
        return None
    late = np.quantile(rated.time, 1 - _HIDDEN_SHARE, method="higher")
    return int(max(late, rated.time[rated.time > rated.time.min()].min()))


# SECTION: What a backtest of ratings found.


DEFAULT = "best"
BASELINES = ("biases", "mean")
FEW_RATINGS = 5
ALL, FEW = "all", "few"
GROUPS = {ALL: "all test users", FEW: f"users with under {FEW_RATINGS} known ratings"}
LABELS = {
    DEFAULT: "the default",
    "paper": "the paper's method",
    "no_links": "without links",
    "biases": "biases",
    "mean": "the mean",
    "followers": "follower count",
    "coverage": "distinct followers",
    "phi": "φ (eq. 28)",
    "eta": "η (eq. 29)",
}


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


@dataclass(frozen=True, eq=False)
class Figures:
    """Every frame ends in `value, low, high`: a figure and its 95% interval.

    The first three start with `group, users, ratings`, and the last two with `items`.
    """

    setup: Setup
    errors: pl.DataFrame  # `method, metric`
    gains: pl.DataFrame  # `method, metric`: that method's error minus the default's.
    coverage: pl.DataFrame  # `level, width`: the share of hidden ratings within the default's intervals.
    influence: pl.DataFrame  # `method, metric`
    influence_leads: pl.DataFrame  # `method, metric`: the default minus that method.

    def best_baseline(self, group: str = ALL) -> str:
        return min(BASELINES, key=lambda name: self.rmse(name, group).value)

    def rmse(self, method: str, group: str = ALL) -> Estimate:
        return estimate(self.errors, group=group, method=method, metric="rmse")

    def gain(self, method: str | None = None, group: str = ALL) -> Estimate:
        """How much lower the default's RMSE is than that of the method, or of the best baseline."""
        return estimate(self.gains, group=group, method=method or self.best_baseline(group), metric="rmse")

    @property
    def verdict(self) -> Verdict:
        """The default against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.gain().verdict


@dataclass(frozen=True, eq=False, repr=False)
class RatingsEvaluation(Account, Figures):
    """The figures of a backtest of ratings, and what they say."""

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, with each frame as a list of rows."""
        return self._plain(self.setup, vars(self), verdict=self.verdict, best_baseline=self.best_baseline())

    def __repr__(self) -> str:
        return f"<RatingsEvaluation of {self.setup.hidden_ratings:,} ratings: {self.verdict}>"


# SECTION: Errors of predicted ratings, and how often intervals hold the truth. Replicates leave out one user.


LEVELS = (0.5, 0.8, 0.9, 0.95)
_CELL = {"group": pl.String, "users": pl.Int64, "ratings": pl.Int64}


@dataclass(frozen=True)
class Group:
    name: str
    members: Bool  # By hidden rating.
    users: Array  # Of each member, numbered from 0.

    @property
    def cell(self) -> tuple[str, int, int]:
        return self.name, int(self.users.max()) + 1, len(self.users)

    def mean(self, values: Array) -> Float64:
        sums, counts = np.bincount(self.users, values[self.members]), np.bincount(self.users)
        return np.maximum(sum_replicates(sums), 0) / sum_replicates(counts)


@dataclass(frozen=True)
class Accuracy:
    hidden: pl.DataFrame  # `user_id, item_id, rating`
    groups: tuple[Group, ...]

    @classmethod
    def of(cls, hidden: pl.DataFrame, fitted: RatingsState) -> Self:
        counts = take(
            row_sizes(fitted.cache.all_users.ratings), fitted.evidence.users.rows(hidden["user_id"]), 0
        )
        users, groups = hidden["user_id"].rank("dense").to_numpy(), []
        for name, members in (ALL, counts >= 0), (FEW, counts < FEW_RATINGS):
            distinct, places = np.unique(users[members], return_inverse=True)
            if len(distinct) >= SMALLEST_CELL:
                groups.append(Group(name, members, places))
        return cls(hidden, tuple(groups))

    def rows(self, fitted: RatingsState) -> tuple[Int32, Int32]:
        users, items = fitted.evidence.users, fitted.evidence.items
        return users.rows(self.hidden["user_id"]), items.rows(self.hidden["item_id"])

    def predicted(self, fitted: RatingsState, level: float = LEVELS[0]) -> dict[str, Float64]:
        users, items = self.rows(fitted)
        distinct, places = np.unique(users, return_inverse=True)
        return predicted_columns(
            fitted, fitted.cache.all_users.take(distinct), places.astype(np.int32), items, level
        )

    def errors(self, guesses: Mapping[str, Array]) -> pl.DataFrame:
        return _frame(
            [
                (*group.cell, method, metric, *astuple(Estimate.from_replicates(replicates, 0, np.inf)))
                for group in self.groups
                for method, ratings in guesses.items()
                for metric, replicates in self._metrics(group, ratings).items()
            ]
        )

    def gains(self, guesses: Mapping[str, Array]) -> pl.DataFrame:
        """Each other method's error minus the default's."""
        rows: list[tuple[object, ...]] = []
        for group in self.groups:
            ours = self._metrics(group, guesses[DEFAULT])
            rows += [
                (
                    *group.cell,
                    method,
                    metric,
                    *astuple(Estimate.from_replicates(theirs - ours[metric], -np.inf, np.inf)),
                )
                for method, ratings in guesses.items()
                for metric, theirs in self._metrics(group, ratings).items()
                if method != DEFAULT
            ]
        return _frame(rows)

    def coverage(self, fitted: RatingsState) -> pl.DataFrame:
        schema = {**_CELL, "level": pl.Float64, "width": pl.Float64, **ESTIMATE}
        return pl.DataFrame(list(self._coverage(fitted)), schema, orient="row")

    def _coverage(self, fitted: RatingsState) -> Iterator[tuple[object, ...]]:
        truth = self.hidden["rating"].to_numpy()
        for level in LEVELS:
            columns = self.predicted(fitted, level)
            low, high = columns["low"], columns["high"]
            for group in self.groups:
                share = Estimate.from_replicates(group.mean((low <= truth) & (truth <= high)))
                yield *group.cell, level, group.mean(high - low)[0], *astuple(share)

    def _metrics(self, group: Group, ratings: Array) -> dict[str, Float64]:
        errors = np.abs(ratings - self.hidden["rating"].to_numpy())
        return {"rmse": np.sqrt(group.mean(errors**2)), "mae": group.mean(errors)}


def _frame(rows: list[tuple[object, ...]]) -> pl.DataFrame:
    return pl.DataFrame(rows, {**_CELL, "method": pl.String, "metric": pl.String, **ESTIMATE}, orient="row")


# SECTION: How well each ranking of users finds those whose followers went on to take up an item.


FEWEST_ADOPTERS = 3
_MOST_ITEMS = 300
_SCHEMA = {"items": pl.Int64, "method": pl.String, "metric": pl.String, **ESTIMATE}


def influence_figures(
    fitted: RatingsState, hidden: pl.DataFrame, k: int, rng: Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each ranking's figures as means over items, and the default's minus each other's."""
    cases, trial = _cases(fitted, hidden, rng), _Rankings(fitted, k)
    by_item = [dict(trial.figures(item, adopters)) for item, adopters in track("Testing influence", cases)]
    figures, leads = [], []
    for method, metric in by_item[0] if by_item else ():
        theirs, ours = (np.array([one[name, metric] for one in by_item]) for name in (method, DEFAULT))
        theirs, ours = theirs[~np.isnan(ours)], ours[~np.isnan(ours)]
        if len(ours) >= SMALLEST_CELL:
            figures.append((len(ours), method, metric, *astuple(Estimate.from_replicates(_mean(theirs)))))
            leads.append(
                (len(ours), method, metric, *astuple(Estimate.of_difference(_mean(ours), _mean(theirs))))
            )
    frames = (pl.DataFrame(rows, _SCHEMA, orient="row") for rows in (figures, leads))
    return next(frames), next(frames).filter(pl.col("method") != DEFAULT)


def _mean(values: Array) -> Float64:
    return sum_replicates(values) / sum_replicates(np.ones(len(values)))


def _cases(fitted: RatingsState, hidden: pl.DataFrame, rng: Generator) -> list[tuple[int, Int32]]:
    """Some known items, each with its hidden adopters. One who is unknown, `NOBODY`, cannot be reached."""
    if not fitted.cache.all_users.followers.nnz:
        return []
    evidence = fitted.evidence
    rows = pl.DataFrame(
        {"item": evidence.items.rows(hidden["item_id"]), "user": evidence.users.rows(hidden["user_id"])}
    )
    items = rows.filter(pl.col("item") != NOBODY).group_by("item").agg("user").sort("item")
    items = items.filter(pl.col("user").list.len() >= FEWEST_ADOPTERS)
    chosen = items[rng.permutation(items.height)[:_MOST_ITEMS]]
    return [(item, np.array(users, np.int32)) for item, users in chosen.iter_rows()]


class _Rankings:
    """Of the users who have followers."""

    def __init__(self, fitted: RatingsState, k: int) -> None:
        self._fitted, self._k, followers = fitted, k, fitted.cache.all_users.followers
        self._users = np.flatnonzero(row_sizes(followers))
        self._followers = followers[self._users]
        self._widest = Seeds.covering(self._followers, np.ones(followers.shape[0]), k).rows

    def figures(self, item: int, adopters: Int32) -> Iterator[tuple[tuple[str, str], float]]:
        fitted, followers = self._fitted, self._followers
        chances = adoption_chances(fitted, item)
        asked = self._users, item_vector(fitted, item), fitted.parameters.scale
        scores: dict[str, Array] = {
            "followers": row_sizes(followers),
            "phi": fitted.equations.phi.of(*asked),
            "eta": fitted.equations.eta.of(*asked),
        }
        seeds = {DEFAULT: Seeds.covering(followers, chances, self._k).rows, "coverage": self._widest}
        seeds |= {
            name: Ranked.from_dense(score.astype(np.float32)[None], self._k).rows
            for name, score in scores.items()
        }
        for name, rows in seeds.items():
            yield (name, "reach"), float(np.isin(adopters, followers[rows].indices).mean())
        followed = followers @ np.bincount(adopters[adopters != NOBODY], minlength=followers.shape[1]) > 0
        for name, score in {DEFAULT: followers @ chances, **scores}.items():
            yield (name, "auc"), float(aucs(followed, score, [np.ones(len(score))])[0])


# SECTION: The figures of a backtest of ratings, as sentences.


SHOWN_LEVEL = 0.9
_STANDINGS = {"better": "beats", "worse": "loses to", "unclear": "is not clearly different from"}
_LINK_EFFECTS = {"better": "Links help", "worse": "Links hurt", "unclear": "Links make no clear difference"}


def findings(figures: Figures) -> Iterator[str]:
    yield f"The default {_standing(figures, ALL)}"
    if FEW in figures.errors["group"]:
        yield f"For {GROUPS[FEW]}, it {_standing(figures, FEW)}"
    paper = figures.gain("paper")
    yield f"It {_STANDINGS[paper.verdict]} the paper's method: the gain is {paper.text('+')}."
    if figures.setup.links:
        gain = figures.gain("no_links")
        yield f"{_LINK_EFFECTS[gain.verdict]}: the gain over the same model without them is {gain.text('+')}."
    held = estimate(figures.coverage, group=ALL, level=SHOWN_LEVEL)
    yield f"Its {SHOWN_LEVEL:.0%} intervals hold {held.value:.1%} of the hidden ratings."
    yield _influence(figures)


def notes(setup: Setup) -> Iterator[str]:
    size = f"{setup.hidden_ratings:,} ratings by {setup.test_users:,} users"
    if setup.cut is None:
        yield f"A random fifth of the pairs was hidden, with {size}. That is easier than telling the future."
    else:
        yield f"Everything dated from {setup.cut} on was hidden, with {size} for items that were new to them."
    yield (
        f"Of those ratings, {setup.new_user_share:.0%} are by users and {setup.new_item_share:.0%} for items "
        "without a known rating. They stay in the test."
    )
    if setup.cut is None and setup.dated and setup.links:
        yield "The influence ranking looks for who adopts next, so only a time split tests it fairly."
    if setup.undated_links:
        yield undated_note(setup.undated_links)
    yield (
        "Brackets hold 95% intervals over users, or for influence over items, but not the luck of a fit. "
        f"Groups of fewer than {SMALLEST_CELL} are left out."
    )


def _standing(figures: Figures, group: str) -> str:
    best, gain = figures.best_baseline(group), figures.gain(group=group)
    ours, theirs = (figures.rmse(name, group).texts()[0] for name in (DEFAULT, best))
    return (
        f"{_STANDINGS[gain.verdict]} the best baseline, {LABELS[best]}: RMSE is {ours} against {theirs}, "
        f"a gain of {gain.text('+')}."
    )


def _influence(figures: Figures) -> str:
    if not figures.setup.links:
        return "The fit knew no follows or friends, so neither links nor influence were tested."
    if figures.influence.is_empty():
        return (
            f"Influence was not tested: that takes {SMALLEST_CELL} known items with {FEWEST_ADOPTERS} or "
            "more hidden adopters."
        )
    ours, theirs = (
        estimate(figures.influence, method=name, metric="reach") for name in (DEFAULT, "followers")
    )
    lead = estimate(figures.influence_leads, method="followers", metric="reach")
    return (
        f"The influence ranking {_STANDINGS[lead.verdict]} follower count: {ours.value:.1%} of an item's "
        f"hidden adopters follow one of its {figures.setup.k} seeds, against {theirs.value:.1%}, a "
        f"difference of {lead.text('+')}."
    )


# SECTION: Hide some ratings, fit on the rest, and see who predicts them and their raters.


_MOST_K = 1000


def evaluate_ratings(
    data: Dataset,
    *,
    k: int = 10,
    split: str = "time",
    as_of: Instant | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> RatingsEvaluation:
    """Compare predicted ratings with simple baselines, and k seed users with the k most followed.

    The latest fifth of the ratings is hidden. With `split="random"`, or without dates, a random fifth is.
    The other settings are those of `SharedInterests`.
    """
    if not isinstance(data, Dataset):
        raise UsageError(
            "evaluate_ratings takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)"
        )
    k, by_time = whole_number("k", k, 1, _MOST_K), one_of("split", split, ("time", "random")) == "time"
    seed, threads = seed_number(seed), thread_count(threads)
    rng = np.random.default_rng(seed)
    parted = Split.of(data, Periods.parse(as_of, None, None), rng, by_time=by_time)

    def fitted(method: str, known: Dataset) -> RatingsState:
        evidence, periods = rated_evidence(known, parted.periods)
        settings = ModelSettings(method, periods, seed)
        with using(threads):
            return build(settings, evidence, train(settings, evidence))

    best, paper = fitted(DEFAULT, parted.known), fitted("paper", parted.known)
    test, scale = Accuracy.of(parted.ratings, best), best.parameters.scale
    guesses = {DEFAULT: test.predicted(best)["rating"], "paper": test.predicted(paper)["rating"]}
    if best.sizes["links"]:
        guesses["no_links"] = test.predicted(fitted(DEFAULT, parted.without_links))["rating"]
    guesses["biases"] = bias_ratings(best.cache.all_users, scale, *test.rows(best), rng)
    guesses["mean"] = np.full(parted.ratings.height, scale.mean)
    found = Figures(
        _setup(parted, test, best, paper, k),
        test.errors(guesses),
        test.gains(guesses),
        test.coverage(best),
        *influence_figures(best, parted.hidden, k, rng),
    )
    return RatingsEvaluation(**vars(found), findings=tuple(findings(found)), notes=tuple(notes(found.setup)))


def _setup(split: Split, test: Accuracy, best: RatingsState, paper: RatingsState, k: int) -> Setup:
    (users, items), tables = test.rows(best), split.known.tables
    undated = (name for name in LINK_TABLES if name in tables and "time" not in tables[name])
    return Setup(
        k=k,
        seed=best.settings.seed,
        cut=None if split.cut is None else instant_text(split.cut),
        dated="time" in tables["events"],
        known_ratings=best.sizes["ratings"],
        links=best.sizes["links"],
        hidden_ratings=test.hidden.height,
        test_users=test.hidden["user_id"].n_unique(),
        new_user_share=float(np.mean(take(row_sizes(best.cache.all_users.ratings), users, 0) == 0)),
        new_item_share=float(np.mean(best.cache.items.take(items).counts == 0)),
        undated_links=() if split.cut is None else tuple(undated),
        chosen={one.settings.method: one.parameters.chosen for one in (best, paper)},
    )
