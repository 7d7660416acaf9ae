"""Hide part of the data, fit on the rest, and see who finds what was hidden."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from likeminded.answering import thread_count
from likeminded.arguments import one_of, seed_number, whole_number
from likeminded.arrays import Float64, Sparse, column_sizes
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, Span, instant_text, span_text
from likeminded.errors import DataError, UsageError
from likeminded.evaluation import figures, findings
from likeminded.evaluation.baselines import baseline_lists, tuned_trend_span
from likeminded.evaluation.pairs import PairTest, calibration, pair_scores, pair_test
from likeminded.evaluation.result import Evaluation, Figures, Setup
from likeminded.evaluation.splits import Split, split_of
from likeminded.evaluation.world import World
from likeminded.model import METHODS, LikeMinded
from likeminded.progress import track
from likeminded.similarity.profiles import PROFILES, possible_profile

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
        figures.scores(split, k, lists),
        figures.leads(split, k, default, rivals, "method"),
        figures.leads(split, k, default, {} if quick else trial.without_each_table(), "table"),
        pair_scores(test, chances),
        calibration(test, chances),
    )
    return Evaluation(
        **vars(found), findings=findings.findings(found), notes=tuple(findings.notes(found.setup))
    )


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
