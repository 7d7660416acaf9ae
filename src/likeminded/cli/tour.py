"""What `demo` shows."""

import shlex
import shutil
import sys
from pathlib import Path

import polars as pl

import likeminded as lm
from likeminded.cli.folder import write_folder
from likeminded.cli.output import with_titles
from likeminded.cli.terminal import progress_bars, say, show
from likeminded.errors import UsageError

_USERS = 2000
_FRIENDS = 10


def give_tour(folder: Path, seed: int, threads: int | None) -> None:
    data_path, model_path = folder / "data", folder / "model.lm"
    if model_path.exists() and not data_path.exists():
        raise UsageError(f"{folder} holds a model that the demo did not make: choose another folder")
    model = lm.LikeMinded(seed=seed, threads=threads)
    say(f"Making a synthetic video community of {_USERS:,} users. No person or video in it is real.")
    with progress_bars():
        data = lm.synthesize(_USERS, seed=seed)
        write_folder(data, data_path, "csv")
        model.fit(data).save(model_path)
        user, friends = _newcomer(data, model)
        alike, items = model.similar(user, k=5), model.recommend(user, k=8)
    say("Fitted {events:,} events, {periods}.".format(**model.summary))

    known = data.tables["users"].filter(pl.col("user_id") == user).drop("user_id").row(0, named=True)
    facts = ", ".join(
        f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in known.items()
        if value is not None
    )
    say(f"Meet {user}, a newcomer who has watched nothing yet", heading=True)
    say(f"All that is known: {facts}, {friends} friends, and any groups and messages.")

    say(f"The active users predicted to be most like {user}", heading=True)
    tastes = (
        lm.profiles(data, alike["other_id"]).group_by("user_id").agg(pl.col("tag").head(3).str.join(", "))
    )
    alike = alike.join(tastes, left_on="other_id", right_on="user_id", how="left", maintain_order="left")
    show(alike.drop("user_id").rename({"tag": "their top tags"}))

    say(f"What to show {user}", heading=True)
    show(with_titles(items, model.items).drop("user_id"))

    say("Next, try", heading=True)
    program = "likeminded" if shutil.which("likeminded") else f"{shlex.quote(sys.executable)} -m likeminded"
    for words in (
        ["check", data_path],
        ["similar", model_path, "--user", user, "-k", 10],
        ["recommend", model_path, "--all", "-k", 10, "-o", folder / "recs.parquet"],
    ):
        say(f"  {program} {shlex.join(map(str, words))}")
    say(f"To use your own data, lay it out like {data_path} (only events is required), and run")
    say(f"  {program} fit YOUR_FOLDER -o model.lm")


def _newcomer(data: lm.Dataset, model: lm.LikeMinded) -> tuple[str, int]:
    """Someone with no events and an ordinary number of friends, and that number."""
    friends = data.tables["friends"]
    counts = pl.concat([friends["user_id"], friends["friend_id"]]).value_counts(name="friends")
    described = data.tables["users"].drop_nulls().select("user_id")
    newcomers = model.users.filter(basis="circle").join(counts, on="user_id").join(described, on="user_id")
    user, count = (
        newcomers.sort((pl.col("friends").cast(int) - _FRIENDS).abs(), "user_id").drop("basis").row(0)
    )
    return user, count
