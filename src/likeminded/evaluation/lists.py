"""The backtest of recommended lists: hide part of the data, fit on the rest, and see who finds it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.base_model import thread_count
from likeminded.core import display
from likeminded.core.arrays import Bool, Sparse, row_sizes, sum_cells
from likeminded.core.errors import DataError, one_of, seed_number, whole_number
from likeminded.core.metrics import SMALLEST_CELL, Estimate, Verdict
from likeminded.core.progress import track
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.feedback import Feedback
from likeminded.data.fold import BacktestFolds, Fold
from likeminded.data.periods import Instant, Periods, Span, cut, instant, instant_text, span_text
from likeminded.data.user_matrices import Basis
from likeminded.data.vocabulary import Vocabulary
from likeminded.evaluation.backtest import (
    DEFAULT,
    MOST_K,
    Backtest,
    Keys,
    Result,
    as_frame,
    by_method,
    check_dataset,
    estimate,
    in_words,
    label,
    leads,
    run,
    undated_note,
)
from likeminded.evaluation.baselines import baseline_lists, tune_trend_span
from likeminded.evaluation.pairs import PairTest, pair_frames
from likeminded.model import METHODS, LikeMinded
from likeminded.similarity.profiles import PROFILES, possible_profile

_BASELINES = ("popularity", "trending", "friends")
_SOCIAL_TABLES = ("friends", "follows", "messages", "groups")
_FRIEND_BANDS = {"0": 0, "1-2": 1, "3-9": 3, "10-29": 10, "30+": 30}
_GROUP_COLUMNS = {"by": str, "group": str, "users": int}
_OVERALL = {"by": "all", "metric": "ndcg"}

_VERDICTS = {
    "better": "Personalising beats the best baseline",
    "worse": "Personalising loses to the best baseline",
    "unclear": "This test cannot tell whether personalising beats the best baseline",
}
_STANDINGS = {"better": "ahead of", "worse": "behind", "unclear": "not clearly different from"}
_GROUP_STANDINGS = {"better": "ahead for", "worse": "behind for", "unclear": "too close to call for"}
_EFFECTS = {"better": "rises with", "worse": "falls with", "unclear": "shows no clear effect of"}
_BIASES = {"better": " They run high.", "worse": " They run low.", "unclear": ""}
_GROUPINGS = {"basis": "basis", "friends": "number of friends"}


def evaluate(
    data: Dataset,
    *,
    k: int = 10,
    quick: bool = False,
    goal: str | Iterable[str] | None = None,
    profile: str = "ptp",
    as_of: Instant | None = None,
    window: Span | None = None,
    past: Span | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> "Evaluation":
    """Backtest the default method's lists against the paper's method and simple baselines.

    The test is a time cut where events are dated, and held-out users otherwise.

    Args:
        data: The tables, from `Dataset.read(folder)` or `Dataset(events=frame)`.
        k: The length of each list, at most 1,000.
        quick: Skip what each table contributes, which takes one more fit for each.
        goal: The types of event that lists should lead to, as for `LikeMinded`. Only those are right answers.
        profile: How a user's tags are weighted, as for `LikeMinded`.
        as_of: Ignore everything from this time on. The test's cut comes before it.
        window: The span that counts as recent, as for `LikeMinded`.
        past: The span before the window, as for `LikeMinded`.
        seed: It picks the test users, and seeds every fit.
        threads: By default, all cores. The result never depends on it.

    Returns:
        A result that prints as its findings, with a `verdict` and the frames `scores`, `leads`,
        `contributions`, `pairs` and `calibration`. `save_report` makes a page of it.

    Example:
        >>> result = lm.evaluate(lm.synthesize(100), quick=True)
        >>> result.scores.filter(by="all", metric="ndcg")["method"].to_list()
        ['best', 'paper', 'popularity', 'trending', 'friends']
    """
    check_dataset("evaluate", data)
    k, profile = whole_number("k", k, 1, MOST_K), one_of("profile", profile, PROFILES)
    seed, threads = seed_number(seed), thread_count(threads)
    asked, rng = Periods.parse(as_of, window, past), np.random.default_rng(seed)
    evidence, periods = cut(data, asked, Feedback.parse(goal))
    backtest = Backtest.prepare(list_fold(evidence, periods, rng, data.sources["events"].name), data, asked)
    pair_test, trend_span = PairTest.draw(evidence, periods, profile, rng), tune_trend_span(backtest, k, rng)
    setup = _setup(backtest, k, seed, profile, trend_span)

    def fit(test: Backtest, method: str, without: Sequence[str] = ()) -> LikeMinded:
        goals = None if method == "paper" else evidence.feedback.goals
        model = LikeMinded(
            method=method, goal=goals, profile=profile, seed=seed, threads=threads, **_arguments(test)
        )
        return test.fit(model, without)

    def ranks(method: str, without: Sequence[str] = ()) -> Sparse:
        """(test users, items). Each model is dropped once it has answered."""
        user_ids = evidence.users.texts(backtest.fold.user_rows)
        lists = fit(backtest, method, without).recommend(user_ids.to_list(), k)
        cells = Vocabulary.gather(user_ids).rows(lists["user_id"]), evidence.items.rows(lists["item_id"])
        return sum_cells(*cells, lists["rank"].to_numpy(), backtest.truth.shape)

    methods = {method: ranks(method) for method in track("Testing each method's lists", METHODS)}
    methods |= baseline_lists(backtest, k, trend_span)
    chances = {}
    if pair_test:
        inactive = Backtest.prepare(pair_test.fold, data)
        for method in track("Testing each pair model", METHODS):
            chances[method] = fit(inactive, method).score(pair_test.pairs)["probability"].to_numpy()
    tables = () if quick else track("Leaving out each table", setup.side_tables)
    ablations = {DEFAULT: methods[DEFAULT]} | {table: ranks(DEFAULT, [table]) for table in tables}

    user_groups, metrics = _user_groups(backtest), partial(backtest.score_lists, k=k)
    scores, gains = run(methods, user_groups, metrics), leads(run(ablations, user_groups, metrics))
    pairs, calibration = pair_frames(pair_test, chances)
    return Evaluation(
        setup=setup,
        scores=as_frame(scores, **_GROUP_COLUMNS, method=str, metric=str),
        leads=as_frame(leads(scores), **_GROUP_COLUMNS, method=str, metric=str),
        contributions=as_frame(gains, **_GROUP_COLUMNS, table=str, metric=str),
        pairs=pairs,
        calibration=calibration,
    )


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
    side_tables: tuple[str, ...]  # Those that a model could learn from and could do without.
    undated_links: tuple[str, ...]  # Tables that a time cut could not cut.


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """The figures of a backtest of lists, and what they say.

    Every frame ends in `value, low, high`. The first three start with `by, group, users`, where `by` is
    "all", "basis" or "friends".
    """

    setup: Setup
    scores: pl.DataFrame  # `method, metric`
    leads: pl.DataFrame  # `method, metric`: the default minus that method.
    contributions: pl.DataFrame  # `table, metric`: the default minus the default without that table.
    pairs: pl.DataFrame  # `method, users, pairs, metric`
    calibration: pl.DataFrame  # `method, users, pairs, predicted`

    def best_baseline(self, by: str = "all", group: str = "all") -> str:
        """The baseline with the highest NDCG among those users."""
        rows = self.scores.filter(pl.col("method").is_in(_BASELINES), by=by, group=group, metric="ndcg")
        return str(rows.sort("value", descending=True, maintain_order=True)["method"][0])

    def lead(self, by: str = "all", group: str = "all") -> Estimate:
        """The default's NDCG minus that of the best baseline among those users."""
        return estimate(self.leads, by=by, group=group, metric="ndcg", method=self.best_baseline(by, group))

    @property
    def verdict(self) -> Verdict:
        """The default against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.lead().verdict

    def __repr__(self) -> str:
        return f"<Evaluation of {self.setup.test_users:,} users: {self.verdict}>"

    def _main_table(self) -> str:
        headings = {"ndcg": f"NDCG@{self.setup.k}", "recall": "Recall", "coverage": "Coverage"}
        return display.table(by_method(self.scores.filter(by="all"), headings))

    def _findings(self) -> Iterator[str]:
        best, lead = self.best_baseline(), self.lead()
        ours, theirs = (estimate(self.scores, method=name, **_OVERALL).texts()[0] for name in (DEFAULT, best))
        yield (
            f"{_VERDICTS[lead.verdict]}, {label(best)}: NDCG@{self.setup.k} is {ours} against {theirs}, "
            f"a difference of {lead.text('+')}."
        )
        for method in self.leads.filter(~pl.col("method").is_in(_BASELINES), **_OVERALL)["method"]:
            lead = estimate(self.leads, method=method, **_OVERALL)
            yield f"The default is {_STANDINGS[lead.verdict]} {label(method)}: {lead.text('+')}."
        for by, noun in _GROUPINGS.items():
            by_group = {group_label(by, group): self.lead(by, group) for group, _ in groups(self.scores, by)}
            if len(by_group) > 1:
                standings = "; ".join(_by_verdict(by_group, _GROUP_STANDINGS))
                yield f"By {noun}, against each group's best baseline, the default is {standings}."
        tables = self.contributions.filter(**_OVERALL).sort("value", descending=True, maintain_order=True)
        if gains := {name: estimate(tables, table=name) for name in tables["table"]}:
            yield f"Table by table, NDCG {'; it '.join(_by_verdict(gains, _EFFECTS))}."
        elif self.setup.side_tables:
            yield "What each table contributes was not measured, since this was a quick run."
        yield _pair_finding(self.pairs.filter(method=DEFAULT), self.calibration.filter(method=DEFAULT))

    def _notes(self) -> Iterator[str]:
        setup = self.setup
        if setup.cut is None:
            yield (
                f"The events allow no time cut, so {setup.test_users:,} users were held out. Half lost their "
                "whole history and the others a fifth of it, which need not be your mix of new and known "
                "users."
            )
        else:
            yield (
                f"Everything dated from {setup.cut} on was hidden. The {setup.test_users:,} test users "
                f"viewed something new to them between then and {setup.end}."
            )
        if setup.undated_links:
            yield undated_note(setup.undated_links)
        if setup.new_item_share >= 0.05:
            yield (
                f"{setup.new_item_share:.0%} of the hidden views are of items without a known event. "
                "They stay in the test, and lower every method's figures."
            )
        small = f"Groups of fewer than {SMALLEST_CELL} users are left out."
        yield f"Brackets hold 95% intervals over users. {small}"


def list_fold(evidence: Evidence, periods: Periods, rng: Generator, source: str) -> Fold:
    """A time cut if the events allow one, and held-out users if not. `source` names the events in errors."""
    folds = BacktestFolds()
    fold = folds.by_time(evidence, periods, rng) or folds.by_users(evidence, periods, rng)
    if (count := len(fold.user_rows)) >= SMALLEST_CELL:
        return fold
    if fold.cut is None:
        found = f"holding out {folds.held_out_share:.0%} of the users with events gives {count}"
    else:
        found = f"{count} viewed something new to them from {instant_text(fold.cut)} on"
    raise DataError(
        f"{source}: too few events for a backtest. It takes {SMALLEST_CELL} test users, and {found}. "
        "Export more users or a longer period."
    )


def groups(frame: pl.DataFrame, by: str) -> list[tuple[str, int]]:
    """The name and size of each group of that kind."""
    return list(frame.filter(by=by).select("group", "users").unique(maintain_order=True).iter_rows())


def group_label(by: str, group: str) -> str:
    """A group's name in a sentence."""
    return {"all": "everyone", "friends": f"{group} friends"}.get(by, group)


def _arguments(backtest: Backtest) -> dict[str, Any]:
    """A backtest's periods as arguments of `LikeMinded`."""
    as_of, window, past = backtest.periods.as_of, backtest.periods.window, backtest.periods.past
    if as_of is None or window is None or past is None:
        return {}
    tick = timedelta(microseconds=1)
    return {"as_of": instant(as_of), "window": window * tick, "past": past * tick}


def _user_groups(backtest: Backtest) -> dict[Keys, Bool]:
    """The test users in each `by, group, users`, for the groups that are large enough to show."""
    users = backtest.test_users
    masks = {("all", "all"): np.ones(len(users), bool)}
    masks |= {("basis", basis.name.lower()): users.basis == basis for basis in Basis}
    if backtest.all_users.friends.nnz:
        bands = np.digitize(row_sizes(users.friends), list(_FRIEND_BANDS.values())) - 1
        masks |= {("friends", name): bands == band for band, name in enumerate(_FRIEND_BANDS)}
    return {(*keys, int(mask.sum())): mask for keys, mask in masks.items() if mask.sum() >= SMALLEST_CELL}


def _setup(backtest: Backtest, k: int, seed: int, profile: str, trend_span: int | None) -> Setup:
    truth, tables, end = backtest.truth, backtest.data.tables, backtest.fold.whole_periods.as_of
    titles_only = (
        ["items"] if "items" in tables and set(tables["items"].columns) <= {"item_id", "title"} else []
    )
    return Setup(
        default=DEFAULT,
        k=k,
        seed=seed,
        profile=possible_profile(backtest.evidence, profile),
        periods=str(backtest.periods),
        cut=backtest.cut_text,
        end=instant_text(end) if end is not None and "time" in tables["events"] else None,
        trend_span=None if trend_span is None else span_text(trend_span),
        known_events=tables["events"].height,
        catalogue=int(backtest.catalogue.sum()),
        test_users=truth.shape[0],
        hidden_items=truth.nnz,
        new_item_share=float(1 - backtest.catalogue[truth.indices].mean()),
        side_tables=tuple(
            name for name in tables if tables[name].height and name not in ("events", *titles_only)
        ),
        undated_links=backtest.undated(_SOCIAL_TABLES),
    )


def _pair_finding(scores: pl.DataFrame, bins: pl.DataFrame) -> str:
    """What one method's rows of `pairs` and `calibration` say."""
    if scores.is_empty():
        return "The pair model was not tested: there are too few active users, or their tastes do not differ."
    area, bias = (estimate(scores, metric=name) for name in ("auc", "bias"))
    text = f"For users whose recent events were hidden, the pair model's AUC is {area.text()}."
    if bins.height:
        gap = bins.select((pl.col("predicted") - pl.col("value")).abs().dot("pairs") / pl.sum("pairs")).item()
        text += f" Its probabilities are {100 * gap:.1f} points from the observed shares, on average."
    return text + _BIASES[bias.verdict]


def _by_verdict(differences: Mapping[str, Estimate], openings: Mapping[str, str]) -> Iterator[str]:
    """A phrase for each verdict that occurs, which lists the differences that have it."""
    for verdict, opening in openings.items():
        gaps = {name: gap.texts("+")[0] for name, gap in differences.items() if gap.verdict == verdict}
        if gaps:
            yield f"{opening} {in_words([f'{name} ({gap})' for name, gap in gaps.items()])}"
