"""The report of a backtest."""

from collections.abc import Iterator

import polars as pl

from likeminded.core.metrics import Estimate
from likeminded.evaluation.lists import Evaluation, estimate, group_label, groups
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table, Tile, sections_of

_METRICS = {
    "ndcg": "NDCG",
    "precision": "Precision",
    "recall": "Recall",
    "f_measure": "F-measure",
    "coverage": "Coverage",
    "diversification": "Diversification",
}
_PAIR_METRICS = {"auc": "AUC", "brier": "Brier score", "bias": "Predicted minus observed"}
_GROUPINGS = {
    "basis": (
        "By basis",
        "A user's basis is the strongest evidence that the fit had: recent events, past events, a circle of "
        "links and groups, attributes, an id alone (none), or no mention at all (unknown).",
    ),
    "friends": ("By number of friends", "Friends and followees, as the fit knew them."),
}


def evaluation_page(result: Evaluation, title: str) -> Page:
    sections = sections_of(result, _overall, _by_group, _tables, _pairs, _setup)
    setup = result.setup
    test = "held out" if setup.cut is None else f"after a time cut on {setup.cut[:10]}"
    subtitle = f"Lists of {setup.k} items for {setup.test_users:,} test users, {test}"
    return Page(title, subtitle, result.findings, sections, result.verdict, _tiles(result), result.notes)


def _tiles(result: Evaluation) -> list[Tile]:
    ndcg, default, best = _ndcg(result, result.scores), result.setup.default, result.best_baseline()
    tiles = [(f"NDCG, {label}", Cell.of(ndcg[label])) for label in map(result.label, (default, best))]
    tiles.append(("Difference", Cell.of(result.lead(), "+")))
    if result.pairs.height:
        tiles.append(("Pair model AUC", Cell.of(estimate(result.pairs, method=default, metric="auc"))))
    return tiles


def _overall(result: Evaluation) -> Iterator[Section]:
    ndcg, users = f"NDCG@{result.setup.k}", f"{result.setup.test_users:,} users"
    spread = _column(result, result.scores, by="all", metric="diversification")
    yield Section(
        "All test users",
        [
            "NDCG rewards hidden items near the top of a list. Precision, recall and F-measure pool the hits "
            "of all users. Coverage is the share of the catalogue in anyone's list, and diversification is "
            "the share of a list that another user's list lacks."
        ],
        [
            Chart("Accuracy", users, charts.bars(_ndcg(result, result.scores), ndcg, _colours(result))),
            Chart(
                "The default's lead",
                f"Paired over the same {users}",
                charts.differences(_ndcg(result, result.leads), f"Difference in {ndcg}"),
            ),
            Chart("Variety", users, charts.bars(spread, "Diversification", _colours(result), top=1)),
        ],
        [
            _table(result, "Every metric", result.scores, "all", folded=False),
            _table(result, "The default's lead in every metric", result.leads, "all", "+"),
        ],
    )


def _by_group(result: Evaluation) -> Iterator[Section]:
    for by, (title, text) in _GROUPINGS.items():
        if cells := groups(result.scores, by):
            top = result.scores.filter(by=by, metric="ndcg").select(pl.max("high")).item()
            tables = [
                _table(result, f"Every metric, {title.lower()}", result.scores, by),
                _table(result, f"The default's lead, {title.lower()}", result.leads, by, "+"),
            ]
            yield Section(title, [text], [_group_chart(result, by, *cell, top) for cell in cells], tables)


def _group_chart(result: Evaluation, by: str, group: str, users: int, top: float) -> Chart:
    best, lead = result.label(result.best_baseline(by, group)), result.lead(by, group)
    ndcg = _ndcg(result, result.scores, by, group)
    return Chart(
        f"{group_label(by, group).capitalize()} · {users:,} users",
        f"Against {best}: {lead.text('+')}",
        charts.bars(ndcg, f"NDCG@{result.setup.k}", _colours(result), top),
    )


def _tables(result: Evaluation) -> Iterator[Section]:
    title, gains = "What each table contributes", result.contributions
    if gains.is_empty():
        reason = "A quick run leaves this out." if result.setup.side_tables else "There are only events."
        yield Section(title, [reason])
        return
    axis = f"NDCG@{result.setup.k} gained"
    yield Section(
        title,
        [
            "The default, minus the default fitted without one table. Two tables that say the same can each "
            "show nothing. The intervals cover the choice of test users, but not the luck of a fit."
        ],
        [
            Chart(
                group_label(by, group).capitalize(),
                f"{users:,} users",
                charts.differences(_ndcg(result, gains, by, group), axis),
            )
            for by in ("all", "basis")
            for group, users in groups(gains, by)
        ],
        [_table(result, "Each table's gain in every metric", gains, "all", "+")],
    )


def _pairs(result: Evaluation) -> Iterator[Section]:
    if result.pairs.is_empty():
        return
    size = "{pairs:,} pairs of {users:,} hidden users".format(**result.pairs.row(0, named=True))
    areas, colours = _column(result, result.pairs, metric="auc"), _colours(result)
    drawn = [Chart("Telling pairs apart", size, charts.bars(areas, "AUC (0.5 is chance)", colours, top=1))]
    if result.calibration.height:
        labels = {method: result.label(method) for method in result.calibration["method"]}
        points = result.calibration.with_columns(series=pl.col("method").replace(labels), x="predicted")
        svg = charts.curves(points, ("Predicted probability", "Observed share"), colours, diagonal=True)
        drawn.append(Chart("Calibration", "By tenth of the pairs. The dashed line is ideal.", svg))
    columns = [_column(result, result.pairs, metric=metric) for metric in _PAIR_METRICS]
    rows = [[Cell(name), *(Cell.of(column[name]) for column in columns)] for name in areas]
    text = (
        "Some active users' recent events were hidden from a fit, and each was paired with random active "
        "users. The model gives the chance that a pair's cosine over the window is above the mean over all "
        "pairs, and the hidden events say whether it is."
    )
    table = Table("The pair model's figures", ["Method", *_PAIR_METRICS.values()], rows, folded=True)
    yield Section("The pair model", [text], drawn, [table])


def _setup(result: Evaluation) -> Iterator[Section]:
    setup = result.setup
    facts = {
        "Default method": f"{setup.default}, with the {setup.profile} profile and seed {setup.seed}",
        "Periods": setup.periods,
        "Known": f"{setup.known_events:,} events, and a catalogue of {setup.catalogue:,} items in them",
        "Hidden": f"{setup.hidden_items:,} first views of an item by a test user",
        "Other tables": ", ".join(setup.side_tables) or "none",
    }
    baselines = {
        "popularity": "items by how many users ever viewed them",
        "trending": f"items by their viewers in the {setup.trend_span} before the cut, the span that did "
        "best in an earlier backtest where one was possible",
        "friends": "items by how many of the user's friends and followees viewed them, then by popularity",
    }
    facts |= {
        result.label(name).capitalize(): text
        for name, text in baselines.items()
        if name in result.scores["method"]
    }
    table = Table.of_facts("Settings and baselines", facts)
    text = (
        "Every method sees the same rows and leaves out what a user is known to have viewed. A backtest "
        "rewards guessing what users found anyway, so it cannot say what they would do if shown the lists."
    )
    yield Section("How it was tested", [text], tables=[table])


def _table(
    result: Evaluation, title: str, frame: pl.DataFrame, by: str, sign: str = "", *, folded: bool = True
) -> Table:
    """A row for each group and each method or table, and a column for each metric."""
    rows = []
    for group, users in groups(frame, by):
        columns = [_column(result, frame, by=by, group=group, metric=metric) for metric in _METRICS]
        for place, name in enumerate(columns[0]):
            opening = Cell("") if place else Cell(group_label(by, group), f"{users:,} users")
            figures = (Cell.of(column[name], sign) for column in columns)
            rows.append([*[opening] * (by != "all"), Cell(name), *figures])
    labels = [*["Group"] * (by != "all"), "Table" if "table" in frame else "Method"]
    return Table(title, [*labels, *_METRICS.values()], rows, len(labels), folded)


def _column(result: Evaluation, frame: pl.DataFrame, **key: str) -> dict[str, Estimate]:
    """The figures that have these values, by the name of their method or table."""
    rows = frame.filter(**key)
    names = rows["table"] if "table" in rows else map(result.label, rows["method"])
    figures = (Estimate(*row) for row in rows.select("value", "low", "high").iter_rows())
    return dict(zip(names, figures, strict=True))


def _ndcg(
    result: Evaluation, frame: pl.DataFrame, by: str = "all", group: str = "all"
) -> dict[str, Estimate]:
    return _column(result, frame, by=by, group=group, metric="ndcg")


def _colours(result: Evaluation) -> dict[str, str]:
    return {result.label("paper"): charts.SECOND, result.label(result.setup.default): charts.ACCENT}
