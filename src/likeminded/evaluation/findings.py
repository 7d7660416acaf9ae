"""The figures of a backtest, as sentences."""

from collections.abc import Iterator, Mapping

import polars as pl

from likeminded.evaluation.account import listed, undated_note
from likeminded.evaluation.baselines import BASELINES
from likeminded.evaluation.result import Figures, Setup, estimate, group_label, groups
from likeminded.validation.intervals import SMALLEST_CELL, Estimate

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
            yield f"{opening} {listed(named)}"
