"""The report of a backtest of lists."""

from collections.abc import Iterator

import polars as pl

from likeminded.evaluation.backtest import DEFAULT, estimate, label
from likeminded.evaluation.lists import Evaluation, group_label, groups
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table, sections_of
from likeminded.reports.scores import (
    AUC_AXIS,
    COLOURS,
    bar_chart,
    dot_chart,
    figures_by_name,
    metric_columns,
    score_table,
)

_LIST_METRICS = {
    "ndcg": "NDCG",
    "precision": "Precision",
    "recall": "Recall",
    "f_measure": "F-measure",
    "coverage": "Coverage",
    "diversification": "Diversification",
}
_PAIR_METRICS = {"auc": "AUC", "brier": "Brier score", "bias": "Predicted minus observed"}
_GROUPINGS = {"basis": "By basis", "friends": "By number of friends"}
_GROUP_TEXTS = {
    "basis": "A user's basis is the strongest evidence that the fit had: recent events, past events, a "
    "circle of links and groups, attributes, an id alone (none), or no mention at all (unknown).",
    "friends": "Friends and followees, as the fit knew them.",
}
_METHODS = {
    "popularity": "items by how many users ever viewed them",
    "trending": "items by their viewers in the {trend_span} before the cut, the span that did best in an "
    "earlier backtest where one was possible",
    "friends": "items by how many of the user's friends and followees viewed them, then by popularity",
}


def lists_page(result: Evaluation, title: str) -> Page:
    """The report of `evaluate`."""
    setup, ndcg = result.setup, figures_by_name(result.scores, by="all", metric="ndcg")
    tiles = {
        f"NDCG, {name}": Cell.from_estimate(ndcg[name])
        for name in map(label, (DEFAULT, result.best_baseline()))
    }
    tiles["Difference"] = Cell.from_estimate(result.lead(), "+")
    if result.pairs.height:
        tiles["Pair model AUC"] = Cell.from_estimate(estimate(result.pairs, method=DEFAULT, metric="auc"))
    test = "held out" if setup.cut is None else f"after a time cut on {setup.cut[:10]}"
    subtitle = f"Lists of {setup.k} items for {setup.test_users:,} test users, {test}"
    sections = sections_of(result, _overall, _by_group, _contributions, _pairs, _lists_setup)
    return Page.from_result(result, title, subtitle, sections, tiles)


def _overall(result: Evaluation) -> Iterator[Section]:
    ndcg, users = f"NDCG@{result.setup.k}", f"{result.setup.test_users:,} users"
    scores, leads = result.scores.filter(by="all"), result.leads.filter(by="all")
    drawn = [
        bar_chart("Accuracy", users, scores, "ndcg", ndcg),
        dot_chart(
            "The default's lead", f"Paired over the same {users}", leads, "ndcg", f"Difference in {ndcg}"
        ),
        bar_chart("Variety", users, scores, "diversification", "Diversification", top=1),
    ]
    tables = [
        score_table("Every metric", metric_columns(scores, _LIST_METRICS)),
        score_table(
            "The default's lead in every metric", metric_columns(leads, _LIST_METRICS, "+"), folded=True
        ),
    ]
    text = (
        "NDCG rewards hidden items near the top of a list. Precision, recall and F-measure pool the hits of "
        "all users. Coverage is the share of the catalogue in anyone's list, and diversification is the "
        "share of a list that another user's list lacks."
    )
    yield Section("All test users", [text], drawn, tables)


def _by_group(result: Evaluation) -> Iterator[Section]:
    for by, title in _GROUPINGS.items():
        scores, drawn = result.scores.filter(by=by), []
        top = scores.filter(metric="ndcg").select(pl.max("high")).item()
        for group, users in groups(scores, by):
            name = f"{group_label(by, group).capitalize()} · {users:,} users"
            lead = f"Against {label(result.best_baseline(by, group))}: {result.lead(by, group).text('+')}"
            drawn.append(
                bar_chart(name, lead, scores.filter(group=group), "ndcg", f"NDCG@{result.setup.k}", top)
            )
        if drawn:
            metrics = _grouped_table(f"Every metric, {title.lower()}", scores, by)
            leads = _grouped_table(f"The default's lead, {title.lower()}", result.leads, by, "+")
            yield Section(title, [_GROUP_TEXTS[by]], drawn, [metrics, leads])


def _contributions(result: Evaluation) -> Iterator[Section]:
    title, gains, drawn = "What each table contributes", result.contributions, []
    if gains.is_empty():
        reason = "A quick run leaves this out." if result.setup.side_tables else "There are only events."
        yield Section(title, [reason])
        return
    for (by, group, users), rows in gains.partition_by("by", "group", "users", as_dict=True).items():
        if by != "friends":
            name = group_label(by, group).capitalize()
            drawn.append(dot_chart(name, f"{users:,} users", rows, "ndcg", f"NDCG@{result.setup.k} gained"))
    text = (
        "The default, minus the default fitted without one table. Two tables that say the same can each show "
        "nothing. The intervals cover the choice of test users, but not the luck of a fit."
    )
    columns = metric_columns(gains.filter(by="all"), _LIST_METRICS, "+")
    table = score_table("Each table's gain in every metric", columns, "Table", folded=True)
    yield Section(title, [text], drawn, [table])


def _pairs(result: Evaluation) -> Iterator[Section]:
    if result.pairs.is_empty():
        return
    size = "{pairs:,} pairs of {users:,} hidden users".format(**result.pairs.row(0, named=True))
    drawn = [bar_chart("Telling pairs apart", size, result.pairs, "auc", AUC_AXIS, top=1)]
    if (bins := result.calibration).height:
        points = bins.with_columns(series=pl.Series(map(label, bins["method"])), x="predicted")
        svg = charts.curves(points, ("Predicted probability", "Observed share"), COLOURS)
        drawn.append(Chart("Calibration", "By tenth of the pairs. The dashed line is ideal.", svg))
    text = (
        "Some active users' recent events were hidden from a fit, and each was paired with random active "
        "users. The model gives the chance that a pair's cosine over the window is above the mean over all "
        "pairs, and the hidden events say whether it is."
    )
    table = score_table("The pair model's figures", metric_columns(result.pairs, _PAIR_METRICS), folded=True)
    yield Section("The pair model", [text], drawn, [table])


def _lists_setup(result: Evaluation) -> Iterator[Section]:
    setup = result.setup
    facts = {
        "Default method": f"{setup.default}, with the {setup.profile} profile and seed {setup.seed}",
        "Periods": setup.periods,
        "Known": f"{setup.known_events:,} events, and a catalogue of {setup.catalogue:,} items in them",
        "Hidden": f"{setup.hidden_items:,} first views of an item by a test user",
        "Other tables": ", ".join(setup.side_tables) or "none",
    }
    baselines = (name for name in _METHODS if name in result.scores["method"])
    facts |= {label(name).capitalize(): _METHODS[name].format(**vars(setup)) for name in baselines}
    text = (
        "Every method sees the same rows and leaves out what a user is known to have viewed. A backtest "
        "rewards guessing what users found anyway, so it cannot say what they would do if shown the lists."
    )
    yield Section("How it was tested", [text], tables=[Table.of_facts("Settings and baselines", facts)])


def _grouped_table(title: str, frame: pl.DataFrame, by: str, sign: str = "") -> Table:
    """Every metric of lists, with a row for each group of users and each method."""
    rows = []
    for group, users in groups(frame, by):
        first, *others = score_table(
            title, metric_columns(frame.filter(by=by, group=group), _LIST_METRICS, sign)
        ).rows
        rows.append([Cell(group_label(by, group), f"{users:,} users"), *first])
        rows += [[Cell(""), *row] for row in others]
    return Table(title, ["Group", "Method", *_LIST_METRICS.values()], rows, labels=2, folded=True)
