"""The part of a study's report that is about models and lists."""

from collections.abc import Iterator
from itertools import product

import polars as pl

from likeminded.reports import charts
from likeminded.reports.frames import chart, grid, labelled
from likeminded.reports.page import Chart, Section, Table
from likeminded.studying.findings import details
from likeminded.studying.lists import NEIGHBOURS
from likeminded.studying.result import Study, profile_label

_SPLITS = {"by pair": charts.PLAIN, "by user": charts.ACCENT}
_METRICS = {"auc": "AUC", "reduced_mae": "Reduced MAE"}
_SOURCES = {"model": ("Table 4", "Table 5"), "features": ("Table 7", "Table 8")}
_STRATEGIES = {
    "PTP": charts.ACCENT,
    "RTP": charts.SECOND,
    "items": "#15784f",
    "demographics": "#8b5cc7",
    "friends": "#c8376d",
    "past": "#1ba3b8",
    "random": charts.PLAIN,
    "popularity": "#1c2430",
}


def model_section(study: Study) -> Iterator[Section]:
    models, kinds = (
        labelled(study[name]).with_columns(pl.col("metric").replace(_METRICS), split="by " + pl.col("split"))
        for name in ("models", "feature_kinds")
    )
    profiles, hybrid = list(map(profile_label, study.setup.profiles)), models.filter(model="hybrid")
    models = models.filter(pl.col("profile").is_in(profiles))
    drawn = list(_by_split("Models", models, "model", profiles))
    for metric in _METRICS.values():
        points, title = hybrid.filter(metric=metric), f"Profiles: {metric}"
        drawn += chart(title, points, charts.dots, "profile", "split", metric, _SPLITS, source="Table 6")
    drawn += _by_split("Features", kinds, "features", profiles)
    tables = [
        *grid("Models", models, ["profile", "model"], ["metric", "split"]),
        *grid("Profiles, with the hybrid model", hybrid, ["profile"], ["metric", "split"]),
        *grid("Kinds of feature, with a pruned tree", kinds, ["profile", "features"], ["metric", "split"]),
    ]
    text = (
        "Section 5. A model predicts a pair's similarity without the first user's window. AUC is for telling "
        "pairs above the mean from the rest, and reduced MAE is the share of the mean's error that goes. The "
        "paper splits by pair, which lets a model recognise the users that it was trained on. The split by "
        "user tests on targets whose window it never saw, and is the one to go by. Our default is the hybrid "
        "model with the taste of each user's circles added."
    )
    said = list(details(study["comparisons"].filter(topic="models")))
    yield Section(
        "Predicting similarity", [*[text] * bool(drawn), *study.omitted("models")], drawn, tables, said
    )


def _by_split(title: str, frame: pl.DataFrame, name: str, profiles: list[str]) -> Iterator[Chart]:
    for (metric, source), profile in product(zip(_METRICS.values(), _SOURCES[name], strict=True), profiles):
        points, heading = frame.filter(metric=metric, profile=profile), f"{title}: {metric}, {profile}"
        yield from chart(heading, points, charts.dots, name, "split", metric, _SPLITS, source=source)


def list_section(study: Study) -> Iterator[Section]:
    by_n, by_k, variety = (
        labelled(study[name], "strategy") for name in ("accuracy_by_n", "accuracy_by_k", "diversification")
    )
    length = "List length N"
    drawn = [
        *chart(
            f"Accuracy, K = {NEIGHBOURS}",
            by_n,
            charts.lines,
            "n",
            "strategy",
            (length, "F-measure"),
            _STRATEGIES,
            source="Fig. 8",
        ),
        *chart(
            "Accuracy, N as viewed",
            by_k,
            charts.lines,
            "k",
            "strategy",
            ("Neighbours K", "F-measure"),
            _STRATEGIES,
            source="Fig. 9",
        ),
    ]
    for (count,), points in variety.partition_by("k", as_dict=True).items():
        axes = length, "Diversification"
        drawn += chart(
            f"Variety, K = {count}",
            points,
            charts.lines,
            "n",
            "strategy",
            axes,
            _STRATEGIES,
            source="Table 9",
        )
    tables: list[Table] = [
        *grid("F-measure by N", by_n, ["n"], ["strategy"]),
        *grid("F-measure by K", by_k, ["k"], ["strategy"]),
        *grid("Diversification", variety, ["k", "n"], ["strategy"]),
    ]
    text = (
        "Section 6. Each target's window is hidden, and their list holds the N items that most of K "
        "neighbours viewed in it. Neighbours come from a random pool with the target's friends added, over "
        f"which popularity is counted too. The sentences are of the mean over N, at K = {NEIGHBOURS}."
    )
    said = list(details(study["comparisons"].filter(topic="lists")))
    yield Section("Recommending", [*[text] * bool(drawn), *study.omitted("lists")], drawn, tables, said)
