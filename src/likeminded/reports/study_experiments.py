"""The part of a study's report that is about models and lists."""

from collections.abc import Iterator
from itertools import product

import polars as pl

from likeminded.reports.charts import ACCENT, PLAIN, SECOND, Dots, Lines, Series
from likeminded.reports.frames import chart, grid, labelled, topic_section
from likeminded.reports.page import Chart, Section
from likeminded.studying.lists import NEIGHBOURS
from likeminded.studying.result import PROFILE_LABELS, Study

_SPLITS = Series("split", {"by pair": PLAIN, "by user": ACCENT})
_METRICS = {"auc": "AUC", "reduced_mae": "Reduced MAE"}
_SOURCES = {"model": ("Table 4", "Table 5"), "features": ("Table 7", "Table 8")}
_STRATEGIES = {
    "PTP": ACCENT,
    "RTP": SECOND,
    "items": "#15784f",
    "demographics": "#8b5cc7",
    "friends": "#c8376d",
    "past": "#1ba3b8",
    "random": PLAIN,
    "popularity": "#1c2430",
}


def model_section(study: Study) -> Iterator[Section]:
    models, kinds = (
        labelled(study[name]).with_columns(pl.col("metric").replace(_METRICS), split="by " + pl.col("split"))
        for name in ("models", "feature_kinds")
    )
    profiles, hybrid = [PROFILE_LABELS[name] for name in study.setup.profiles], models.filter(model="hybrid")
    models = models.filter(pl.col("profile").is_in(profiles))
    drawn = list(_by_split("Models", models, "model", profiles))
    for metric in _METRICS.values():
        points, title = hybrid.filter(metric=metric), f"Profiles: {metric}"
        drawn += chart(title, points, Dots("profile", metric, _SPLITS), "Table 6")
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
    yield topic_section(study, "models", "Predicting similarity", text, drawn, tables)


def _by_split(title: str, frame: pl.DataFrame, name: str, profiles: list[str]) -> Iterator[Chart]:
    for (metric, source), profile in product(zip(_METRICS.values(), _SOURCES[name], strict=True), profiles):
        points, heading = frame.filter(metric=metric, profile=profile), f"{title}: {metric}, {profile}"
        yield from chart(heading, points, Dots(name, metric, _SPLITS), source)


def list_section(study: Study) -> Iterator[Section]:
    by_n, by_k, variety = (
        labelled(study[name], "strategy") for name in ("accuracy_by_n", "accuracy_by_k", "diversification")
    )
    length, ways = "List length N", Series("strategy", _STRATEGIES)
    drawn = [
        *chart(f"Accuracy, K = {NEIGHBOURS}", by_n, Lines("n", (length, "F-measure"), ways), "Fig. 8"),
        *chart("Accuracy, N as viewed", by_k, Lines("k", ("Neighbours K", "F-measure"), ways), "Fig. 9"),
    ]
    for (count,), points in variety.partition_by("k", as_dict=True).items():
        lines = Lines("n", (length, "Diversification"), ways)
        drawn += chart(f"Variety, K = {count}", points, lines, "Table 9")
    tables = [
        *grid("F-measure by N", by_n, ["n"], ["strategy"]),
        *grid("F-measure by K", by_k, ["k"], ["strategy"]),
        *grid("Diversification", variety, ["k", "n"], ["strategy"]),
    ]
    text = (
        "Section 6. Each target's window is hidden, and their list holds the N items that most of K "
        "neighbours viewed in it. Neighbours come from a random pool with the target's friends added, over "
        f"which popularity is counted too. The sentences are of the mean over N, at K = {NEIGHBOURS}."
    )
    yield topic_section(study, "lists", "Recommending", text, drawn, tables)
