"""The result of a backtest of lists: its figures, who won, and both in plain words."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import polars as pl

from likeminded.core import display
from likeminded.core.errors import LikeMindedError, counted, listed
from likeminded.core.metrics import SMALLEST_CELL, Estimate, Verdict
from likeminded.evaluation.backtest import DEFAULT, Result, estimate, in_words, label, undated_note
from likeminded.evaluation.rivals import Fitted

OURS = label(DEFAULT)
_OWN_METHODS = (DEFAULT, "paper")
_TOO_GOOD = 1.5  # Times the NDCG of every method whose training data we know.

_BEATS = {"better": "beats", "worse": "loses to", "unclear": "is too close to call against"}
_EFFECTS = {"better": "more hits with", "worse": "fewer hits with", "unclear": "no clear change with"}
_HARMS = {"better": "clearly more", "worse": "clearly fewer", "unclear": "no clear difference"}
_BIASES = {"better": " They run high.", "worse": " They run low.", "unclear": ""}
_GROUPS = {
    "all": "all test users",
    "recent": "users who were active lately",
    "past": "users who have been away",
    "circle": "users with only friends or groups",
    "attributes": "users with only a profile",
    "none": "users known only by their id",
    "unknown": "users never seen before",
    "new_items": "new items",
    "next_item": "the next item of a visit",
    "0": "users with no friends",
}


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
    hidden_items: int  # Each counts once for every test user who reached a goal with it.
    new_item_share: float  # Of those, the share that has no known event.
    side_tables: tuple[str, ...]  # Those that a model could learn from and could do without.
    undated_links: tuple[str, ...]  # Tables that a time cut could not cut.
    goal: tuple[str, ...]  # Empty if every positive event is one.
    hidden_dislikes: int
    new_items: int  # Those that the lists of new items chose among.
    fallback: str  # The baseline that filled rivals' short lists.
    standard_models: dict[str, Fitted]
    compared: dict[str, tuple[str, ...]]  # By name, the notes on each system's lists.


class PerList(Estimate):
    """A count of items in a list, which is shown with fewer digits than a share."""

    def texts(self, sign: str = "") -> tuple[str, str]:
        largest = max(abs(self.low), abs(self.high))
        form = f"{sign}.{2 if largest >= 0.1 or largest == 0 else 3 if largest >= 0.01 else 4}f"
        return f"{self.value:{form}}", f"{self.low:{form}} to {self.high:{form}}"


@dataclass(frozen=True)
class Contest:
    """likeminded against one rival, in one group."""

    rival: str
    users: int
    verdict: Verdict
    ours: PerList  # Hits.
    theirs: PerList
    lead: PerList
    reason: str  # What else decided the verdict, if the hits alone would give another.

    @property
    def change(self) -> str:
        """Our hits beside theirs, as in "50% more"."""
        if not self.lead.value or not self.theirs.value:
            return "more" if self.lead.value else "as many"
        share = abs(self.lead.value) / self.theirs.value
        return f"{share:,.{0 if share >= 0.01 else 1}%} {'more' if self.lead.value > 0 else 'fewer'}"

    def figures(self, unit: str = "hits") -> str:
        hits = f"{self.ours.texts()[0]} {unit} against {self.theirs.texts()[0]}, {self.change}"
        reason = self.reason and f" {self.reason}."
        return f"{hits} ({self.lead.texts('+')[1]} hits; {self.users:,} users).{reason}"

    def sentence(self) -> str:
        return f"{OURS} {_BEATS[self.verdict]} {label(self.rival)}: {self.figures()}"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """The figures of a backtest of lists, and what they say.

    Every frame ends in `value, low, high`. The first three start with `by, group, users`, where `by` is
    "all", "basis", "friends" or "situation".
    """

    setup: Setup
    scores: pl.DataFrame  # `method, metric`
    leads: pl.DataFrame  # `method, metric`: likeminded minus that method.
    contributions: pl.DataFrame  # `table, metric`: likeminded minus likeminded without that table.
    pairs: pl.DataFrame  # `method, users, pairs, metric`
    calibration: pl.DataFrame  # `method, users, pairs, predicted`

    def rivals(self, by: str = "all", group: str = "all") -> list[str]:
        """The baselines and compared systems, from the highest NDCG among those users down."""
        rows = self.scores.filter(~pl.col("method").is_in(_OWN_METHODS), by=by, group=group, metric="ndcg")
        return rows.sort("value", descending=True, maintain_order=True)["method"].to_list()

    def best_baseline(self, by: str = "all", group: str = "all") -> str:
        """The rival with the highest NDCG among those users."""
        return self.rivals(by, group)[0]

    def lead(self, by: str = "all", group: str = "all") -> Estimate:
        """likeminded's NDCG minus that of the best baseline among those users."""
        return estimate(self.leads, by=by, group=group, metric="ndcg", method=self.best_baseline(by, group))

    def contest(self, rival: str | None = None, by: str = "all", group: str = "all") -> Contest:
        """How likeminded fares against a rival, by default the best.

        NDCG decides, but a lead is no win if the hits, or the hits less the dislikes, are clearly behind.
        """
        rival, scores = rival or self.best_baseline(by, group), self.scores.filter(by=by, group=group)
        gaps = self.leads.filter(by=by, group=group, method=rival)
        ranking, lead = estimate(gaps, metric="ndcg"), per_list(gaps, metric="hits")
        verdict, reason = ranking.verdict, ""
        is_harmful = "net_hits" in gaps["metric"] and estimate(gaps, metric="net_hits").verdict == "worse"
        if verdict == "better" and is_harmful:
            verdict, reason = "unclear", "The verdict also counts the dislikes shown"
        elif verdict == "better" and lead.verdict == "worse":
            verdict, reason = "unclear", "Its hits come earlier, but they are clearly fewer"
        elif verdict != lead.verdict:
            where = f"the difference is {'not ' * (verdict == 'unclear')}clear"
            interval = f"{ranking.texts('+')[1]} NDCG"
            reason = f"The verdict also counts how early the hits come, and then {where} ({interval})"
        ours, theirs = (per_list(scores, method=name, metric="hits") for name in (DEFAULT, rival))
        return Contest(rival, scores["users"][0], verdict, ours, theirs, lead, reason)

    @property
    def verdict(self) -> Verdict:
        """likeminded against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.contest().verdict

    @property
    def unbeaten(self) -> tuple[str, ...]:
        """The rivals that likeminded does not clearly beat, over all test users."""
        return tuple(rival for rival in self.rivals() if self.contest(rival).verdict != "better")

    def require_win(self) -> None:
        """Raise a `LikeMindedError` unless likeminded beats every rival beyond its interval."""
        if self.unbeaten:
            raise LikeMindedError(f"{OURS} does not clearly beat {in_words([*map(label, self.unbeaten)])}.")

    def group_label(self, by: str, group: str) -> str:
        """A group's name in a sentence."""
        if group == "recent" and self.setup.cut is None:
            return "users with a history"
        return _GROUPS.get(group, f"users with {group.replace('-', ' to ').replace('+', ' or more')} friends")

    def group_findings(self) -> dict[str, Verdict]:
        """A sentence and its verdict for each kind of user, if there are several, and for each situation."""
        kinds = [("basis", group) for group, _ in groups(self.scores, "basis")]
        shown = kinds * (len(kinds) > 1) + [("situation", one) for one, _ in groups(self.scores, "situation")]
        contests = {self.group_label(*one): self.contest(None, *one) for one in shown}
        return {f"For {name}, {one.sentence()}": one.verdict for name, one in contests.items()}

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "unbeaten": list(self.unbeaten)}

    def __repr__(self) -> str:
        return f"<Evaluation of {self.setup.test_users:,} users: {self.verdict}>"

    def _main_table(self) -> str:
        scores, headings = self.scores.filter(by="all"), {"hits": f"Hits in {self.setup.k}"}
        headings |= {"dislikes": f"Dislikes in {self.setup.k}"} if self.setup.hidden_dislikes else {}
        methods = scores.filter(metric="ndcg").sort("value", descending=True, maintain_order=True)["method"]
        columns = {
            heading: [per_list(scores, method=method, metric=metric).text() for method in methods]
            for metric, heading in headings.items()
        }
        columns["NDCG"] = [estimate(scores, method=method, metric="ndcg").text() for method in methods]
        return display.table(pl.DataFrame({"Method": [*map(label, methods)], **columns}))

    def _findings(self) -> Iterator[str]:
        setup, best = self.setup, self.contest()
        figures = best.figures(f"hits in a list of {setup.k}")
        yield f"{OURS} {_BEATS[best.verdict]} the strongest rival, {label(best.rival)}: {figures}"
        action = f"reach the goal with ({listed(setup.goal)})" if setup.goal else "use"
        yield (
            f"A hit is a listed item that the user went on to {action}"
            f"{' and did not dislike' * bool(setup.hidden_dislikes)}. Brackets give the 95% interval of a "
            "difference."
        )
        named = [name for name in (*setup.compared, "popularity") if name != best.rival]
        yield from (self.contest(name).sentence() for name in named)
        yield from self._compared_notes()
        others = {name: self.contest(name).verdict for name in self.rivals()[1:] if name not in named}
        phrases = [
            f"{words} {in_words(names)}"
            for verdict, words in _BEATS.items()
            if (names := [label(name) for name in others if others[name] == verdict])
        ]
        if phrases:
            yield f"Of the other rivals, it {'; it '.join(phrases)}."
        if setup.hidden_dislikes:
            yield from map(self._harm_finding, dict.fromkeys([best.rival, *setup.compared]))
        yield from self.group_findings()
        yield from self._table_finding()
        yield _pair_finding(self.pairs.filter(method=DEFAULT), self.calibration.filter(method=DEFAULT))

    def _harm_finding(self, rival: str) -> str:
        scores, gaps = (
            self.scores.filter(by="all", metric="dislikes"),
            self.leads.filter(by="all", method=rival),
        )
        ours, theirs = (per_list(scores, method=name).texts()[0] for name in (DEFAULT, rival))
        harm, net = (per_list(gaps, metric=name) for name in ("dislikes", "net_hits"))
        return (
            f"A list from {OURS} holds {ours} items that the user went on to dislike, and one from "
            f"{label(rival)} {theirs}: {_HARMS[harm.verdict]} ({harm.texts('+')[1]}). With each dislike "
            f"taken off the hits, the difference is {net.text('+')}."
        )

    def _table_finding(self) -> Iterator[str]:
        tables = self.contributions.filter(by="all", metric="hits")
        tables = tables.sort("value", descending=True, maintain_order=True)
        gains = {name: per_list(tables, table=name) for name in tables["table"]}
        phrases = [
            f"{words} {in_words(names)}"
            for verdict, words in _EFFECTS.items()
            if (
                names := [
                    f"{n} ({gain.texts('+')[1]})" for n, gain in gains.items() if gain.verdict == verdict
                ]
            )
        ]
        if phrases:
            yield f"Table by table, a list has {'; '.join(phrases)}."
        elif self.setup.side_tables:
            yield "What each table contributes was not measured, since this was a quick run."

    def _notes(self) -> Iterator[str]:
        setup = self.setup
        if setup.cut is None:
            yield (
                f"The events allow no time cut, so {setup.test_users:,} users were held out. Half lost their "
                "whole history and the others a fifth of it, which need not be your mix of new and known "
                "users."
            )
        else:
            start, end = _time_text(setup.cut), _time_text(str(setup.end))
            yield (
                f"Everything dated from {start} on was hidden. The {setup.test_users:,} test users are "
                f"those for whom a hit was possible between then and {end}."
            )
        if setup.undated_links:
            yield undated_note(setup.undated_links)
        if setup.new_item_share >= 0.05:
            yield (
                f"{setup.new_item_share:.0%} of the possible hits are items without a known event. They stay "
                "in the test, and lower every method's figures."
            )
        yield (
            "A rival with too little for a user, such as ALS for one without a history, has its list filled "
            f"from {label(setup.fallback)}."
        )
        yield from _model_notes(setup)
        yield f"Groups of fewer than {SMALLEST_CELL} users are left out."

    def _compared_notes(self) -> Iterator[str]:
        ndcg = self.scores.filter(by="all", metric="ndcg")
        best_known = (
            ndcg.filter(~pl.col("method").is_in(list(self.setup.compared))).select(pl.max("high")).item()
        )
        for name, notes in self.setup.compared.items():
            if estimate(ndcg, method=name).low > _TOO_GOOD * best_known:
                yield (
                    f"{name}: its lists look leaked, as they are far ahead of every method that saw only the "
                    "known data. Check that it learned from the written split alone."
                )
            yield from notes


def groups(frame: pl.DataFrame, by: str) -> list[tuple[str, int]]:
    """The name and size of each group of that kind."""
    return list(frame.filter(by=by).select("group", "users").unique(maintain_order=True).iter_rows())


def per_list(frame: pl.DataFrame, **key: object) -> PerList:
    """As `estimate`, for a count of items in a list."""
    return PerList(*astuple(estimate(frame, **key)))


def _time_text(instant: str) -> str:
    return instant.replace("T00:00:00Z", "").replace("T", " ").replace("Z", " UTC")


def _model_notes(setup: Setup) -> Iterator[str]:
    """What could make ALS and EASE look weaker than they are."""
    for name, fitted in setup.standard_models.items():
        if fitted.event_share < 1:
            yield (
                f"To bound its cost, {label(name)} learned from {counted(fitted.users, 'user')} and the "
                f"{fitted.items:,} most viewed items, with {min(fitted.event_share, 0.99):.0%} of what it "
                "could have used. At full size it may do better."
            )
    if untuned := [label(name) for name, fitted in setup.standard_models.items() if not fitted.tuning_users]:
        yield f"The known events are too few to tune {in_words(untuned)}, so usual settings were taken."


def _pair_finding(scores: pl.DataFrame, bins: pl.DataFrame) -> str:
    """What one method's rows of `pairs` and `calibration` say."""
    if scores.is_empty():
        return "The pair model was not tested: there are too few active users, or their tastes do not differ."
    area, bias = (estimate(scores, metric=name) for name in ("auc", "bias"))
    text = (
        f"Without a user's recent events, {OURS} tells a like-minded user from an unlike one "
        f"{area.value:.0%} of the time ({area.low:.0%} to {area.high:.0%}), where chance is 50%."
    )
    if bins.height:
        gap = bins.select((pl.col("predicted") - pl.col("value")).abs().dot("pairs") / pl.sum("pairs")).item()
        text += f" Its probabilities are {100 * gap:.1f} points from the observed shares, on average."
    return text + _BIASES[bias.verdict]
