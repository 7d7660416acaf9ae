"""What `demo` shows: a synthetic community, a fitted model, and its answers for one newcomer."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import polars as pl

import likeminded as lm
from likeminded.cli.files import write_folder
from likeminded.cli.terminal import progress_bars, say, show
from likeminded.core.errors import UsageError
from likeminded.core.kernels.ahead import compiling

_USERS = 1200
_FRIENDS = 4
_SHOWN = "rank", "item_id", "title", "reason"

KERNELS_AHEAD = (
    "products:product_sizes",
    "products:product",
    "codes:gather_codes",
    "products:paired_dots",
    "products:row_dots",
    "trees:narrow",
    "trees:lowest_leaves",
    "products:upper_gram",
    "features:votes",
    "features:dots",
    "features:looked_up",
    "features:clear_unsupported",
    "links:upward_links",
    "links:linked_sums",
    "ranker:fill_design",
    "products:cell_dots",
    "selection:top_k",
    "ranker:ranker_scores",
    "trees:score_all",
)
"""Another process compiles these, in the order of need. They take about as long as the rest do here."""


@compiling(KERNELS_AHEAD)
def give_tour(folder: Path, seed: int, threads: int | None) -> None:
    """Write the data and the model to `folder`, show some answers, and suggest commands to try."""
    data_path, model_path = folder / "data", folder / "model.lm"
    if model_path.exists() and not (data_path / "events.csv").exists():
        raise UsageError(f"{folder} holds a model that the demo did not make: choose another folder")
    model = lm.LikeMinded(seed=seed, threads=threads)
    say(f"Making a synthetic video community of {_USERS:,} users. No person or video in it is real.")
    with progress_bars():
        data = lm.synthesize(_USERS, seed=seed)
        write_folder(data, data_path, "csv")
        model.fit(data, erasures_from=model_path).save(model_path)
    say("Fitted {events:,} events, {periods}.".format(**model.summary))
    tag, described = _newcomer(data)
    newcomer = lm.Person(**described)
    say("A newcomer signs up, and has watched nothing yet", heading=True)
    say(f"They are {described['age']}, and have added {_FRIENDS} friends who mostly watch {tag}.")

    say("The active users predicted to be most like them", heading=True)
    alike = model.similar(newcomer, k=5)
    tags = lm.profiles(data, alike["other_id"]).group_by("user_id").agg(pl.col("tag").head(3).str.join(", "))
    alike = alike.join(tags, left_on="other_id", right_on="user_id", how="left", maintain_order="left")
    show(alike.drop("user_id").rename({"tag": "their top tags"}))

    say("What to show them, and why", heading=True)
    items = model.recommend(newcomer, k=5, reasons=True, titles=True)
    show(items.select(_SHOWN))

    item, title = items.select("item_id", "title").row(0)
    say(f"They watch {title!r}, which counts at once", heading=True)
    viewer = lm.Person(**described, events=[item])
    show(model.recommend(viewer, k=3, reasons=True, titles=True).select(_SHOWN))

    say(f"More like {title!r}", heading=True)
    show(model.similar_items(item, k=3, titles=True).drop("item_id"))
    _suggest(data_path, model_path, described, item)


def _newcomer(data: lm.Dataset) -> tuple[str, dict[str, Any]]:
    """A tag that is some users' favourite, and a description of someone with a few of them as friends."""
    favourites = lm.profiles(data).group_by("user_id", maintain_order=True).first()
    tag = favourites["tag"].value_counts().sort("count", "tag", descending=True)["tag"][2]
    fans = favourites.filter(tag=tag).sort("weight", "user_id", descending=True)["user_id"].head(_FRIENDS)
    return tag, {"age": 24, "friends": fans.to_list()}


def _suggest(data_path: Path, model_path: Path, described: dict[str, Any], item: str) -> None:
    program = "likeminded" if shutil.which("likeminded") else shlex.quote(sys.executable) + " -m likeminded"
    person = "--person", json.dumps(described)
    say("Next, try", heading=True)
    for words in (
        ["check", data_path],
        ["similar", model_path, "--user", described["friends"][0]],
        ["explain", model_path, *person, "--item", item],
        [
            "recommend",
            model_path,
            *person,
            "--where",
            "available AND year >= 2020",
            "--max-per",
            "creator_id=1",
        ],
        ["recommend", model_path, "--all", "-o", model_path.with_name("recs.parquet")],
    ):
        say(f"  {program} {shlex.join(map(str, words))}")
    say(f"With your own tables, laid out like {data_path} (only events is required):")
    say(f"  {program} evaluate YOUR_FOLDER -o report.html --quick")
    say(f"  {program} fit YOUR_FOLDER -o model.lm")
