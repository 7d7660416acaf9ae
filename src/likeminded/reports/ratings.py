"""The report of a backtest of ratings."""

from collections.abc import Iterator

import polars as pl

from likeminded.core.metrics import Estimate
from likeminded.evaluation.backtest import DEFAULT, estimate, label
from likeminded.evaluation.influence import CONTROLS, FEWEST_ADOPTERS
from likeminded.evaluation.ratings import GROUPS, SHOWN_LEVEL, RatingsEvaluation
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table, sections_of
from likeminded.reports.scores import AUC_AXIS, bar_chart, dot_chart, metric_columns, score_table

_ERROR_METRICS = {"rmse": "RMSE", "mae": "MAE"}
_INFLUENCE_METRICS = {"reach": "Reach", "liked_reach": "Pleased reach", "auc": "AUC"}
_CONTROL_NAMES = dict(zip(CONTROLS, ("real links", "shuffled links", "the difference"), strict=True))
_GROUP_TEXTS = {
    "all": "RMSE is the root of the mean squared error, and MAE the mean absolute error, both in points of "
    "rating. A gain is how much lower our error is. Biases are user and item averages, and the paper's "
    "method is our reconstruction of it.",
    "few": "Little is known of these users, so this is where links could matter most.",
}
_METHODS = {
    "no_links": "our method, fitted without follows and friends",
    "biases": "the mean, plus a shrunk bias for the user and one for the item",
    "followers": "the users with the most followers",
    "coverage": "users chosen one by one to add the most followers, each follower counting once",
    "any_item": "our seeds when no item is named, but not counting followers who have already seen the item",
    "other_item": "our seeds for another of the tested items, likewise not counting those followers",
    "phi": "our reconstruction of the paper's influence (eq. 28), with a weight for each link and facet",
    "eta": "the same with one weight for each link (eq. 29)",
}


def ratings_page(result: RatingsEvaluation, title: str) -> Page:
    """The report of `evaluate_ratings`."""
    setup, held = result.setup, estimate(result.coverage, group="all", level=SHOWN_LEVEL)
    tiles = {
        f"RMSE, {label(name)}": Cell.from_estimate(result.rmse(name))
        for name in (DEFAULT, result.best_baseline())
    }
    tiles |= {
        "Gain": Cell.from_estimate(result.gain(), "+"),
        f"Within {SHOWN_LEVEL:.0%} intervals": Cell(
            f"{held.value:.1%}", f"{held.low:.1%} to {held.high:.1%}"
        ),
    }
    test = "hidden at random" if setup.cut is None else f"after a time cut on {setup.cut[:10]}"
    subtitle = f"{setup.hidden_ratings:,} ratings by {setup.test_users:,} test users, {test}"
    sections = sections_of(result, _errors, _coverage, _influence, _ratings_setup)
    return Page.from_result(result, title, subtitle, sections, tiles)


def _errors(result: RatingsEvaluation) -> Iterator[Section]:
    parts = result.errors.partition_by("group", "users", "ratings", as_dict=True)
    for (group, users, ratings), errors in parts.items():
        gains, size = result.gains.filter(group=group), f"{ratings:,} ratings by {users:,} users"
        drawn = [bar_chart("Error", f"{size}. Lower is better.", errors, "rmse", "RMSE")]
        for metric, name in _ERROR_METRICS.items():
            title, axis = f"Our gain in {name}", f"Their {name} minus ours"
            drawn.append(dot_chart(title, "Paired over the same ratings", gains, metric, axis))
        columns = metric_columns(errors, _ERROR_METRICS) | metric_columns(gains, _ERROR_METRICS, "+", " gain")
        yield Section(
            GROUPS[group].capitalize(), [_GROUP_TEXTS[group]], drawn, [score_table("Errors", columns)]
        )


def _coverage(result: RatingsEvaluation) -> Iterator[Section]:
    names, rows = {"all": "all users", "few": "few ratings"}, []
    points = result.coverage.with_columns(series=pl.col("group").replace(names), x="level")
    colours = {names["all"]: charts.ACCENT, names["few"]: charts.SECOND}
    svg = charts.curves(points, ("Stated level", "Share held"), colours)
    for group, _, _, level, width, *share in result.coverage.sort("group", "level").iter_rows():
        held = Cell.from_estimate(Estimate(*share))
        rows.append([Cell(GROUPS[group].capitalize()), Cell(f"{level:.0%}"), held, Cell(f"{width:.3g}")])
    text = (
        "Our intervals are calibrated on ratings held out at random within the fit. They can hold "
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
        bar_chart(f"Reach of {k} seeds", sizes["reach"], scores, "reach", "Share of adopters"),
        dot_chart("Our lead", "Paired over the same items", leads, "reach", "Difference in reach"),
    ]
    control = {
        name: estimate(result.influence_control, links=links, metric="reach")
        for links, name in _CONTROL_NAMES.items()
    }
    caption = "Only a difference above zero is owed to who follows whom."
    drawn.append(
        Chart("The lead over follower count", caption, charts.differences(control, "Difference in reach"))
    )
    if "auc" in sizes:
        drawn.append(bar_chart("Telling users apart", sizes["auc"], scores, "auc", AUC_AXIS, top=1))
    text = (
        f"For known items with {FEWEST_ADOPTERS} or more hidden adopters, each ranking picks {k} seed users. "
        "Reach is the share of the adopters who follow a seed, and pleased reach counts only those who rated "
        "the item no lower than the mean of all ratings. AUC is the chance that a user with an adopter among "
        "their followers outranks one without. All show association, not cause. φ and η are our "
        "reconstructions of the paper's two scores of influence."
    )
    check = (
        "Seeds with active followers beat the most followed even where links mean nothing. So both are also "
        "picked on shuffled links, in which users with about as many followees swap places, so that "
        "audiences keep their sizes and overlaps. What real links add may be audiences that act together, "
        "and need not be persuasion."
    )
    tables = [
        score_table("Rankings", metric_columns(scores, _INFLUENCE_METRICS)),
        score_table("Our lead over each", metric_columns(leads, _INFLUENCE_METRICS, "+"), folded=True),
    ]
    yield Section("Influence", [text, check], drawn, tables)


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
