"""The report of a backtest of ratings."""

from collections.abc import Iterator, Mapping

import polars as pl

from likeminded.core.metrics import Estimate
from likeminded.evaluation.lists import estimate
from likeminded.evaluation.ratings import (
    ALL,
    DEFAULT,
    FEWEST_ADOPTERS,
    GROUPS,
    LABELS,
    SHOWN_LEVEL,
    RatingsEvaluation,
)
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table, Tile, sections_of

_COLOURS = {LABELS[DEFAULT]: charts.ACCENT, LABELS["paper"]: charts.SECOND}
_COLOURS |= dict.fromkeys((LABELS["phi"], LABELS["eta"]), charts.SECOND)
_ERRORS = {"rmse": "RMSE", "mae": "MAE"}
_INFLUENCE = {"reach": "Reach", "auc": "AUC"}
_METHODS = {
    "no_links": "the default method, fitted without follows and friends",
    "biases": "the mean, plus a shrunk bias for the user and one for the item",
    "followers": "the users with the most followers",
    "coverage": "users chosen one by one to add the most followers, each follower counting once",
    "phi": "the paper's influence, with a weight for each link and facet, from the default's fit",
    "eta": "the same with one weight for each link",
}


def ratings_page(result: RatingsEvaluation, title: str) -> Page:
    sections = sections_of(result, _errors, _coverage, _influence, _setup)
    setup = result.setup
    test = "hidden at random" if setup.cut is None else f"after a time cut on {setup.cut[:10]}"
    subtitle = f"{setup.hidden_ratings:,} ratings by {setup.test_users:,} test users, {test}"
    return Page(title, subtitle, result.findings, sections, result.verdict, _tiles(result), result.notes)


def _tiles(result: RatingsEvaluation) -> list[Tile]:
    tiles = [
        (f"RMSE, {LABELS[name]}", Cell.of(result.rmse(name))) for name in (DEFAULT, result.best_baseline())
    ]
    held = estimate(result.coverage, group=ALL, level=SHOWN_LEVEL)
    return [
        *tiles,
        ("Gain", Cell.of(result.gain(), "+")),
        (f"Within {SHOWN_LEVEL:.0%} intervals", Cell.of(held)),
    ]


def _errors(result: RatingsEvaluation) -> Iterator[Section]:
    texts = {
        ALL: "RMSE is the root of the mean squared error, and MAE the mean absolute error, both in points of "
        "rating. A gain is how much lower the default's error is."
    }
    for (group, users, ratings), errors in result.errors.group_by(
        "group", "users", "ratings", maintain_order=True
    ):
        gains, size = result.gains.filter(group=group), f"{ratings:,} ratings by {users:,} users"
        drawn = [
            Chart(
                "Error", f"{size}. Lower is better.", charts.bars(_column(errors, "rmse"), "RMSE", _COLOURS)
            ),
            *(
                Chart(
                    f"The default's gain in {name}",
                    "Paired over the same ratings",
                    charts.differences(_column(gains, metric), f"Their {name} minus the default's"),
                )
                for metric, name in _ERRORS.items()
            ),
        ]
        text = texts.get(group, "Little is known of these users, so this is where links could matter most.")
        yield Section(
            GROUPS[group].capitalize(), [text], drawn, [_table("Errors", errors, gains, _ERRORS, "gain")]
        )


def _coverage(result: RatingsEvaluation) -> Iterator[Section]:
    names = {group: "all users" if group == ALL else "few ratings" for group in result.coverage["group"]}
    points = result.coverage.with_columns(series=pl.col("group").replace(names), x="level")
    colours = dict(zip(names.values(), (charts.ACCENT, charts.SECOND), strict=False))
    svg = charts.curves(points, ("Stated level", "Share held"), colours, diagonal=True)
    rows = [
        [
            Cell(GROUPS[group].capitalize()),
            Cell(f"{level:.0%}"),
            Cell.of(Estimate(*share)),
            Cell(f"{width:.3g}"),
        ]
        for group, _, _, level, width, *share in result.coverage.sort("group", "level").iter_rows()
    ]
    text = (
        "The default's intervals are calibrated on ratings held out at random within the fit. They can hold "
        "fewer of a later period's ratings, if raters or items have changed."
    )
    table = Table("Every level", ["Group", "Level", "Share held", "Mean width"], rows, 2, folded=True)
    yield Section("Intervals", [text], [Chart("Coverage", "The dashed line is ideal.", svg)], [table])


def _influence(result: RatingsEvaluation) -> Iterator[Section]:
    figures, leads, k = result.influence, result.influence_leads, result.setup.k
    if figures.is_empty():
        return
    sizes = {metric: f"{items:,} items" for metric, items in figures.select("metric", "items").iter_rows()}
    drawn = [
        Chart(
            f"Reach of {k} seeds",
            sizes["reach"],
            charts.bars(_column(figures, "reach"), "Share of adopters", _COLOURS),
        ),
        Chart(
            "The default's lead",
            "Paired over the same items",
            charts.differences(_column(leads, "reach"), "Difference in reach"),
        ),
    ]
    if "auc" in sizes:
        svg = charts.bars(_column(figures, "auc"), "AUC (0.5 is chance)", _COLOURS, top=1)
        drawn.append(Chart("Telling users apart", sizes["auc"], svg))
    text = (
        f"For known items with {FEWEST_ADOPTERS} or more hidden adopters, each ranking picks {k} seed users. "
        "Reach is the share of the adopters who follow a seed. AUC is the chance that a user with an adopter "
        "among their followers outranks one without. Both show association, not cause."
    )
    yield Section("Influence", [text], drawn, [_table("Rankings", figures, leads, _INFLUENCE, "lead")])


def _setup(result: RatingsEvaluation) -> Iterator[Section]:
    setup, tested = result.setup, {*result.errors["method"], *result.influence["method"]}
    facts = {"Known": f"{setup.known_ratings:,} ratings and {setup.links:,} links; seed {setup.seed}"}
    for method, chosen in setup.chosen.items():
        facts[LABELS[method]] = ", ".join(f"{name} {value:g}" for name, value in chosen.items())
    facts |= {LABELS[method]: text for method, text in _METHODS.items() if method in tested}
    text = (
        "Every method sees the same rows, and chooses its settings within them. The paper's method is our "
        "reconstruction from its abstract and appendix."
    )
    yield Section("How it was tested", [text], tables=[Table.of_facts("Settings and baselines", facts)])


def _table(
    title: str, figures: pl.DataFrame, gaps: pl.DataFrame, metrics: Mapping[str, str], gap: str
) -> Table:
    """A row for each method, with each metric and then the default's advantage in each."""
    columns = [
        (_column(frame, metric), sign) for frame, sign in ((figures, ""), (gaps, "+")) for metric in metrics
    ]
    rows = [
        [
            Cell(name),
            *(Cell.of(column[name], sign) if name in column else Cell("") for column, sign in columns),
        ]
        for name in columns[0][0]
    ]
    return Table(title, ["Method", *metrics.values(), *(f"{name} {gap}" for name in metrics.values())], rows)


def _column(frame: pl.DataFrame, metric: str) -> dict[str, Estimate]:
    rows = frame.filter(metric=metric).select("method", "value", "low", "high").iter_rows()
    return {LABELS[method]: Estimate(*figure) for method, *figure in rows}
