"""The reports of the two backtests: of lists, and of ratings."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import polars as pl

from likeminded.core.metrics import Estimate
from likeminded.evaluation.backtest import DEFAULT, ESTIMATE, estimate, label
from likeminded.evaluation.lists import Evaluation, group_label, groups
from likeminded.evaluation.ratings import FEWEST_ADOPTERS, GROUPS, SHOWN_LEVEL, RatingsEvaluation
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table, sections_of

_COLOURS = {label(name): charts.SECOND for name in ("paper", "phi", "eta")} | {label(DEFAULT): charts.ACCENT}
_LIST_METRICS = {
    "ndcg": "NDCG",
    "precision": "Precision",
    "recall": "Recall",
    "f_measure": "F-measure",
    "coverage": "Coverage",
    "diversification": "Diversification",
}
_PAIR_METRICS = {"auc": "AUC", "brier": "Brier score", "bias": "Predicted minus observed"}
_ERROR_METRICS = {"rmse": "RMSE", "mae": "MAE"}
_INFLUENCE_METRICS = {"reach": "Reach", "auc": "AUC"}
_AUC_AXIS = "AUC (0.5 is chance)"
_GROUPINGS = {"basis": "By basis", "friends": "By number of friends"}
_GROUP_TEXTS = {
    "basis": "A user's basis is the strongest evidence that the fit had: recent events, past events, a "
    "circle of links and groups, attributes, an id alone (none), or no mention at all (unknown).",
    "friends": "Friends and followees, as the fit knew them.",
    "all": "RMSE is the root of the mean squared error, and MAE the mean absolute error, both in points of "
    "rating. A gain is how much lower the default's error is.",
    "few": "Little is known of these users, so this is where links could matter most.",
}
_METHODS = {
    "popularity": "items by how many users ever viewed them",
    "trending": "items by their viewers in the {trend_span} before the cut, the span that did best in an "
    "earlier backtest where one was possible",
    "friends": "items by how many of the user's friends and followees viewed them, then by popularity",
    "no_links": "the default method, fitted without follows and friends",
    "biases": "the mean, plus a shrunk bias for the user and one for the item",
    "followers": "the users with the most followers",
    "coverage": "users chosen one by one to add the most followers, each follower counting once",
    "phi": "the paper's influence, with a weight for each link and facet, from the default's fit",
    "eta": "the same with one weight for each link",
}

_Columns: TypeAlias = dict[str, dict[str, Cell]]
"""A table's cells, by the heading of their column and then the name of their row."""


def lists_page(result: Evaluation, title: str) -> Page:
    """The report of `evaluate`."""
    setup, ndcg = result.setup, _figures(result.scores, by="all", metric="ndcg")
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


def ratings_page(result: RatingsEvaluation, title: str) -> Page:
    """The report of `evaluate_ratings`."""
    setup, held = result.setup, estimate(result.coverage, group="all", level=SHOWN_LEVEL)
    tiles = {
        f"RMSE, {label(name)}": Cell.from_estimate(result.rmse(name))
        for name in (DEFAULT, result.best_baseline())
    }
    tiles |= {
        "Gain": Cell.from_estimate(result.gain(), "+"),
        f"Within {SHOWN_LEVEL:.0%} intervals": Cell.from_estimate(held),
    }
    test = "hidden at random" if setup.cut is None else f"after a time cut on {setup.cut[:10]}"
    subtitle = f"{setup.hidden_ratings:,} ratings by {setup.test_users:,} test users, {test}"
    sections = sections_of(result, _errors, _coverage, _influence, _ratings_setup)
    return Page.from_result(result, title, subtitle, sections, tiles)


def _overall(result: Evaluation) -> Iterator[Section]:
    ndcg, users = f"NDCG@{result.setup.k}", f"{result.setup.test_users:,} users"
    scores, leads = result.scores.filter(by="all"), result.leads.filter(by="all")
    drawn = [
        _bars("Accuracy", users, scores, "ndcg", ndcg),
        _dots("The default's lead", f"Paired over the same {users}", leads, "ndcg", f"Difference in {ndcg}"),
        _bars("Variety", users, scores, "diversification", "Diversification", top=1),
    ]
    tables = [
        _table("Every metric", _columns(scores, _LIST_METRICS)),
        _table("The default's lead in every metric", _columns(leads, _LIST_METRICS, "+"), folded=True),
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
            drawn.append(_bars(name, lead, scores.filter(group=group), "ndcg", f"NDCG@{result.setup.k}", top))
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
            drawn.append(_dots(name, f"{users:,} users", rows, "ndcg", f"NDCG@{result.setup.k} gained"))
    text = (
        "The default, minus the default fitted without one table. Two tables that say the same can each show "
        "nothing. The intervals cover the choice of test users, but not the luck of a fit."
    )
    columns = _columns(gains.filter(by="all"), _LIST_METRICS, "+")
    table = _table("Each table's gain in every metric", columns, "Table", folded=True)
    yield Section(title, [text], drawn, [table])


def _pairs(result: Evaluation) -> Iterator[Section]:
    if result.pairs.is_empty():
        return
    size = "{pairs:,} pairs of {users:,} hidden users".format(**result.pairs.row(0, named=True))
    drawn = [_bars("Telling pairs apart", size, result.pairs, "auc", _AUC_AXIS, top=1)]
    if (bins := result.calibration).height:
        points = bins.with_columns(series=pl.Series(map(label, bins["method"])), x="predicted")
        svg = charts.curves(points, ("Predicted probability", "Observed share"), _COLOURS)
        drawn.append(Chart("Calibration", "By tenth of the pairs. The dashed line is ideal.", svg))
    text = (
        "Some active users' recent events were hidden from a fit, and each was paired with random active "
        "users. The model gives the chance that a pair's cosine over the window is above the mean over all "
        "pairs, and the hidden events say whether it is."
    )
    table = _table("The pair model's figures", _columns(result.pairs, _PAIR_METRICS), folded=True)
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


def _errors(result: RatingsEvaluation) -> Iterator[Section]:
    parts = result.errors.partition_by("group", "users", "ratings", as_dict=True)
    for (group, users, ratings), errors in parts.items():
        gains, size = result.gains.filter(group=group), f"{ratings:,} ratings by {users:,} users"
        drawn = [_bars("Error", f"{size}. Lower is better.", errors, "rmse", "RMSE")]
        for metric, name in _ERROR_METRICS.items():
            title, axis = f"The default's gain in {name}", f"Their {name} minus the default's"
            drawn.append(_dots(title, "Paired over the same ratings", gains, metric, axis))
        columns = _columns(errors, _ERROR_METRICS) | _columns(gains, _ERROR_METRICS, "+", " gain")
        yield Section(GROUPS[group].capitalize(), [_GROUP_TEXTS[group]], drawn, [_table("Errors", columns)])


def _coverage(result: RatingsEvaluation) -> Iterator[Section]:
    names, rows = {"all": "all users", "few": "few ratings"}, []
    points = result.coverage.with_columns(series=pl.col("group").replace(names), x="level")
    colours = {names["all"]: charts.ACCENT, names["few"]: charts.SECOND}
    svg = charts.curves(points, ("Stated level", "Share held"), colours)
    for group, _, _, level, width, *share in result.coverage.sort("group", "level").iter_rows():
        held = Cell.from_estimate(Estimate(*share))
        rows.append([Cell(GROUPS[group].capitalize()), Cell(f"{level:.0%}"), held, Cell(f"{width:.3g}")])
    text = (
        "The default's intervals are calibrated on ratings held out at random within the fit. They can hold "
        "fewer of a later period's ratings, if raters or items have changed."
    )
    table = Table("Every level", ["Group", "Level", "Share held", "Mean width"], rows, labels=2, folded=True)
    yield Section("Intervals", [text], [Chart("Coverage", "The dashed line is ideal.", svg)], [table])


def _influence(result: RatingsEvaluation) -> Iterator[Section]:
    scores, leads, k = result.influence, result.influence_leads, result.setup.k
    if scores.is_empty():
        return
    sizes = {metric: f"{items:,} items" for metric, items in scores.select("metric", "items").iter_rows()}
    drawn = [
        _bars(f"Reach of {k} seeds", sizes["reach"], scores, "reach", "Share of adopters"),
        _dots("The default's lead", "Paired over the same items", leads, "reach", "Difference in reach"),
    ]
    if "auc" in sizes:
        drawn.append(_bars("Telling users apart", sizes["auc"], scores, "auc", _AUC_AXIS, top=1))
    text = (
        f"For known items with {FEWEST_ADOPTERS} or more hidden adopters, each ranking picks {k} seed users. "
        "Reach is the share of the adopters who follow a seed. AUC is the chance that a user with an adopter "
        "among their followers outranks one without. Both show association, not cause."
    )
    columns = _columns(scores, _INFLUENCE_METRICS) | _columns(leads, _INFLUENCE_METRICS, "+", " lead")
    yield Section("Influence", [text], drawn, [_table("Rankings", columns)])


def _ratings_setup(result: RatingsEvaluation) -> Iterator[Section]:
    setup, tested = result.setup, {*result.errors["method"], *result.influence["method"]}
    facts = {"Known": f"{setup.known_ratings:,} ratings and {setup.links:,} links; seed {setup.seed}"}
    for method, chosen in setup.chosen.items():
        facts[label(method)] = ", ".join(f"{name} {value:g}" for name, value in chosen.items())
    facts |= {label(method): text for method, text in _METHODS.items() if method in tested}
    text = (
        "Every method sees the same rows, and chooses its settings within them. The paper's method is our "
        "reconstruction from its abstract and appendix."
    )
    yield Section("How it was tested", [text], tables=[Table.of_facts("Settings and baselines", facts)])


def _figures(frame: pl.DataFrame, **key: str) -> dict[str, Estimate]:
    """The figures that have these values, by the name of their method or table."""
    rows = frame.filter(**key)
    names = rows["table"] if "table" in rows else map(label, rows["method"])
    return {name: Estimate(*row) for name, row in zip(names, rows.select(*ESTIMATE).rows(), strict=True)}


def _bars(title: str, caption: str, scores: pl.DataFrame, metric: str, axis: str, top: float = 0) -> Chart:
    """A bar for each method's score in one metric."""
    return Chart(title, caption, charts.bars(_figures(scores, metric=metric), axis, _COLOURS, top))


def _dots(title: str, caption: str, leads: pl.DataFrame, metric: str, axis: str) -> Chart:
    """A dot for each difference in one metric."""
    return Chart(title, caption, charts.differences(_figures(leads, metric=metric), axis))


def _columns(frame: pl.DataFrame, metrics: Mapping[str, str], sign: str = "", suffix: str = "") -> _Columns:
    """A column for each metric. `sign` is "+" for differences, and `suffix` ends each heading."""
    figures = {heading + suffix: _figures(frame, metric=metric) for metric, heading in metrics.items()}
    return {
        head: {name: Cell.from_estimate(one, sign) for name, one in own.items()}
        for head, own in figures.items()
    }


def _table(title: str, columns: _Columns, corner: str = "Method", *, folded: bool = False) -> Table:
    """A row for each name in the first column."""
    names = next(iter(columns.values()))
    rows = [[Cell(name), *(column.get(name, Cell("")) for column in columns.values())] for name in names]
    return Table(title, [corner, *columns], rows, folded=folded)


def _grouped_table(title: str, frame: pl.DataFrame, by: str, sign: str = "") -> Table:
    """Every metric of lists, with a row for each group of users and each method."""
    rows = []
    for group, users in groups(frame, by):
        first, *others = _table(title, _columns(frame.filter(by=by, group=group), _LIST_METRICS, sign)).rows
        rows.append([Cell(group_label(by, group), f"{users:,} users"), *first])
        rows += [[Cell(""), *row] for row in others]
    return Table(title, ["Group", "Method", *_LIST_METRICS.values()], rows, labels=2, folded=True)
