"""The backtest of recommended lists."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from likeminded.base_model import thread_count
from likeminded.core.arrays import Float64, Sparse, column_sizes
from likeminded.core.errors import DataError, UsageError, one_of, seed_number, whole_number
from likeminded.core.metrics import SMALLEST_CELL, Estimate, Verdict
from likeminded.core.progress import track
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, Span, instant_text, span_text
from likeminded.evaluation import backtest
from likeminded.evaluation.backtest import Account, Split, World, in_words, split_of, undated_note
from likeminded.evaluation.baselines import BASELINES, baseline_lists, tuned_trend_span
from likeminded.evaluation.pairs import PairTest, calibration, pair_scores, pair_test
from likeminded.model import METHODS, LikeMinded
from likeminded.similarity.profiles import PROFILES, possible_profile

# SECTION: What a backtest found.


@dataclass(frozen=True)
class Setup:
    """What was hidden, and how the models were fitted."""

    default: str
    k: int
    seed: int
    profile: str
    periods: str  # Of the fits that made the lists.
    cut: str | None  # None where users were held out.
    end: str | None
    trend_span: str | None
    known_events: int
    catalogue: int
    test_users: int
    hidden_items: int  # Each counts once for every test user who viewed it.
    new_item_share: float  # Of those, the share that has no known event.
    side_tables: tuple[str, ...]
    undated_links: tuple[str, ...]  # Tables that a time cut could not cut.


@dataclass(frozen=True, eq=False)
class Figures:
    """Every frame ends in `value, low, high`: a figure and its 95% interval.

    The first three start with `by, group, users`, where `by` is "all", "basis" or "friends".
    """

    setup: Setup
    scores: pl.DataFrame  # `method, metric`
    leads: pl.DataFrame  # `method, metric`: the default minus that method.
    contributions: pl.DataFrame  # `table, metric`: the default minus the default without that table.
    pairs: pl.DataFrame  # `method, users, pairs, metric`
    calibration: pl.DataFrame  # `method, users, pairs, predicted`

    def best_baseline(self, by: str = "all", group: str = "all") -> str:
        """The baseline with the highest NDCG among those users."""
        rows = self.scores.filter(pl.col("method").is_in(BASELINES), by=by, group=group, metric="ndcg")
        return str(rows.sort("value", descending=True, maintain_order=True)["method"][0])

    def lead(self, by: str = "all", group: str = "all") -> Estimate:
        """The default's NDCG minus that of the best baseline among those users."""
        return estimate(self.leads, by=by, group=group, metric="ndcg", method=self.best_baseline(by, group))

    @property
    def verdict(self) -> Verdict:
        """The default against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.lead().verdict

    def label(self, method: str) -> str:
        """A method's name in a sentence."""
        names = {"paper": "the paper's method", "friends": "friends' items"}
        return "the default" if method == self.setup.default else names.get(method, method)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Account, Figures):
    """The figures of a backtest, and what they say."""

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, with each frame as a list of rows."""
        return self._plain(self.setup, vars(self), verdict=self.verdict, best_baseline=self.best_baseline())

    def __repr__(self) -> str:
        return f"<Evaluation of {self.setup.test_users:,} users: {self.verdict}>"


def estimate(frame: pl.DataFrame, **key: object) -> Estimate:
    """The figure in the one row that has these values."""
    return Estimate(*frame.filter(**key).select("value", "low", "high").row())


def groups(frame: pl.DataFrame, by: str) -> list[tuple[str, int]]:
    """The name and size of each group of that kind."""
    return list(frame.filter(by=by).select("group", "users").unique(maintain_order=True).iter_rows())


def group_label(by: str, group: str) -> str:
    """A group's name in a sentence."""
    return {"all": "everyone", "friends": f"{group} friends"}.get(by, group)


# SECTION: The figures of a backtest, as sentences.


_VERDICTS = {
    "better": "Personalising beats the best baseline",
    "worse": "Personalising loses to the best baseline",
    "unclear": "This test cannot tell whether personalising beats the best baseline",
}
_STANDINGS = {"better": "ahead of", "worse": "behind", "unclear": "not clearly different from"}
_GROUP_STANDINGS = {"better": "ahead for", "worse": "behind for", "unclear": "too close to call for"}
_EFFECTS = {"better": "rises with", "worse": "falls with", "unclear": "shows no clear effect of"}
_GROUPINGS = {"basis": "basis", "friends": "number of friends"}
_OVERALL = {"by": "all", "metric": "ndcg"}


def findings(figures: Figures) -> tuple[str, ...]:
    return (_verdict(figures), *_methods(figures), *_groups(figures), *_tables(figures), _pairs(figures))


def notes(setup: Setup) -> Iterator[str]:
    if setup.cut is None:
        yield (
            f"The events allow no time cut, so {setup.test_users:,} users were held out. Half lost their "
            "whole history and the others a fifth of it, which need not be your mix of new and known users."
        )
    else:
        yield (
            f"Everything dated from {setup.cut} on was hidden. The {setup.test_users:,} test users viewed "
            f"something new to them between then and {setup.end}."
        )
    if setup.undated_links:
        yield undated_note(setup.undated_links)
    if setup.new_item_share >= 0.05:
        yield (
            f"{setup.new_item_share:.0%} of the hidden views are of items without a known event. "
            "They stay in the test, and lower every method's figures."
        )
    yield (
        f"Brackets hold 95% intervals over users. Groups of fewer than {SMALLEST_CELL} users are left out."
    )


def _verdict(figures: Figures) -> str:
    setup, best, lead = figures.setup, figures.best_baseline(), figures.lead()
    ours, theirs = (estimate(figures.scores, method=name, **_OVERALL) for name in (setup.default, best))
    return (
        f"{_VERDICTS[lead.verdict]}, {figures.label(best)}: NDCG@{setup.k} is {ours.texts()[0]} against "
        f"{theirs.texts()[0]}, a difference of {lead.text('+')}."
    )


def _methods(figures: Figures) -> Iterator[str]:
    for method in figures.leads.filter(~pl.col("method").is_in(BASELINES), **_OVERALL)["method"]:
        lead = estimate(figures.leads, method=method, **_OVERALL)
        yield f"The default is {_STANDINGS[lead.verdict]} {figures.label(method)}: {lead.text('+')}."


def _groups(figures: Figures) -> Iterator[str]:
    for by, noun in _GROUPINGS.items():
        leads = {group_label(by, group): figures.lead(by, group) for group, _ in groups(figures.scores, by)}
        if len(leads) > 1:
            standings = "; ".join(_by_verdict(leads, _GROUP_STANDINGS))
            yield f"By {noun}, against each group's best baseline, the default is {standings}."


def _tables(figures: Figures) -> Iterator[str]:
    tables = figures.contributions.filter(**_OVERALL).sort("value", descending=True, maintain_order=True)
    if gains := {name: estimate(tables, table=name) for name in tables["table"]}:
        yield f"Table by table, NDCG {'; it '.join(_by_verdict(gains, _EFFECTS))}."
    elif figures.setup.side_tables:
        yield "What each table contributes was not measured, since this was a quick run."


def _pairs(figures: Figures) -> str:
    if figures.pairs.is_empty():
        return "The pair model was not tested: there are too few active users, or their tastes do not differ."
    method = figures.setup.default
    area, bias = (estimate(figures.pairs, method=method, metric=name) for name in ("auc", "bias"))
    text = f"For users whose recent events were hidden, the pair model's AUC is {area.text()}."
    bins = figures.calibration.filter(method=method)
    if bins.height:
        gap = bins.select((pl.col("predicted") - pl.col("value")).abs().dot("pairs") / pl.sum("pairs")).item()
        text += f" Its probabilities are {100 * gap:.1f} points from the observed shares, on average."
    leanings = {"better": " They run high.", "worse": " They run low.", "unclear": ""}
    return text + leanings[bias.verdict]


def _by_verdict(differences: Mapping[str, Estimate], openings: Mapping[str, str]) -> Iterator[str]:
    for verdict, opening in openings.items():
        named = [
            f"{name} ({gap.texts('+')[0]})" for name, gap in differences.items() if gap.verdict == verdict
        ]
        if named:
            yield f"{opening} {in_words(named)}"


# SECTION: Hide part of the data, fit on the rest, and see who finds what was hidden.


_MOST_K = 1000
_LINK_TABLES = ("friends", "follows", "messages", "groups")


def evaluate(
    data: Dataset,
    *,
    k: int = 10,
    quick: bool = False,
    profile: str = "ptp",
    as_of: Instant | None = None,
    window: Span | None = None,
    past: Span | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Evaluation:
    """Compare the default method's lists of k items with the other methods' and with simple baselines.

    The test is a time cut where events are dated, and held-out users otherwise. It takes one more fit for
    each table's contribution, which `quick` skips. The other settings are those of `LikeMinded`.
    """
    if not isinstance(data, Dataset):
        raise UsageError("evaluate takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")
    k, profile = whole_number("k", k, 1, _MOST_K), one_of("profile", profile, PROFILES)
    seed, threads = seed_number(seed), thread_count(threads)
    asked = Periods.parse(as_of, window, past)
    whole, rng = World.of(data, asked), np.random.default_rng(seed)
    split = split_of(whole, asked, rng)
    test, span = pair_test(whole, profile, rng), tuned_trend_span(split, k, rng)

    trial = _Trial(split, k, {"profile": profile, "seed": seed, "threads": threads})
    lists, chances = trial.each_method(), {} if test is None else trial.probabilities(test)
    lists |= {name: split.ranks(rows) for name, rows in baseline_lists(split, k, span)}
    default, rivals = lists[METHODS[0]], {name: ranks for name, ranks in lists.items() if name != METHODS[0]}
    found = Figures(
        trial.setup(whole, span),
        backtest.scores(split, k, lists),
        backtest.leads(split, k, default, rivals, "method"),
        backtest.leads(split, k, default, {} if quick else trial.without_each_table(), "table"),
        pair_scores(test, chances),
        calibration(test, chances),
    )
    return Evaluation(**vars(found), findings=findings(found), notes=tuple(notes(found.setup)))


@dataclass(frozen=True)
class _Trial:
    """The fits of one backtest. Each model is dropped once it has answered."""

    split: Split
    k: int
    settings: dict[str, Any]

    def each_method(self) -> dict[str, Sparse]:
        known = self.split.known
        return {
            method: self._lists(self._fit(method, known, known.data))
            for method in track("Testing each method's lists", METHODS)
        }

    def probabilities(self, test: PairTest) -> dict[str, Float64]:
        return {
            method: self._fit(method, test.known, test.known.data).score(test.pairs)["probability"].to_numpy()
            for method in track("Testing each pair model", METHODS)
        }

    def without_each_table(self) -> dict[str, Sparse]:
        known = self.split.known
        return {
            table: self._lists(self._fit(METHODS[0], known, known.data_without(table)))
            for table in track("Leaving out each table", known.side_tables)
        }

    def setup(self, whole: World, trend_span: int | None) -> Setup:
        split, known, end = self.split, self.split.known, whole.periods.as_of
        undated = [name for name in known.side_tables if "time" not in known.data.tables[name]]
        reachable = column_sizes(split.truth)[split.items.rows(split.catalogue)].sum()
        return Setup(
            default=METHODS[0],
            k=self.k,
            seed=self.settings["seed"],
            profile=possible_profile(known.evidence, self.settings["profile"]),
            periods=str(known.periods),
            cut=None if split.cut is None else instant_text(split.cut),
            end=None if end is None else instant_text(end),
            trend_span=None if trend_span is None else span_text(trend_span),
            known_events=known.events.height,
            catalogue=len(split.catalogue),
            test_users=len(split.users),
            hidden_items=split.truth.nnz,
            new_item_share=float(1 - reachable / split.truth.nnz),
            side_tables=tuple(known.side_tables),
            undated_links=() if split.cut is None else tuple(n for n in undated if n in _LINK_TABLES),
        )

    def _fit(self, method: str, known: World, data: Dataset) -> LikeMinded:
        try:
            return LikeMinded(method=method, **known.period_arguments, **self.settings).fit(data)
        except DataError as error:
            raise DataError(
                f"Too little is left to fit once the test's events are hidden. {error}"
            ) from error

    def _lists(self, model: LikeMinded) -> Sparse:
        return self.split.ranks(model.recommend(self.split.users.series.to_list(), self.k))
