"""How each publisher's files become our tables. Rows keep their lines, so that a fault is cited as usual."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from likeminded.data.importing.unquoted import SETTINGS, read_unquoted
from likeminded.data.reading.files import read_file
from likeminded.data.reading.raw import Header, RawTable
from likeminded.data.reading.tables import clean_rows
from likeminded.data.schema import TABLES, Table

Files = Mapping[str, Path]
Layout = Callable[[Files], Iterator[RawTable]]

_RATINGS = ("user_id", "item_id", "rating", "time")
_MOVIES = ("item_id", "title", "genres")
_GENRES_100K = (
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama", "Fantasy"),
    *("Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_OCCUPATIONS_1M = (
    *("other", "academic/educator", "artist", "clerical/admin", "college/grad student", "customer service"),
    *("doctor/health care", "executive/managerial", "farmer", "homemaker", "K-12 student", "lawyer"),
    *("programmer", "retired", "sales/marketing", "scientist", "self-employed", "technician/engineer"),
    *("tradesman/craftsman", "unemployed", "writer"),
)
# Whole postal codes are nearly all different. Their first character tells a region.
_ZONE = ("zone-" + pl.col("zip").str.extract(r"(\w)")).alias("location")
_GENRES = (
    pl.col("genres")
    .fill_null("")
    .str.split("|")
    .list.filter(pl.element() != "(no genres listed)")
    .alias("tag")
)


def lastfm(files: Files) -> Iterator[RawTable]:
    def read(name: str, header: str, *columns: str) -> RawTable:
        return read_unquoted(files[name], "\t", columns, header)

    yield _as("events", read("user_artists.dat", "userID artistID weight", "user_id", "item_id", "weight"))
    words = clean_rows(read("tags.dat", "tagID tagValue", "tag", "title"))
    given = read(
        "user_taggedartists.dat",
        "userID artistID tagID day month year",
        *("user_id", "item_id", "tag", "day", "month", "year"),
    )
    shared = _shared_tags(clean_rows(given).join(words, on="tag").with_columns(tag="title"))
    artists = read("artists.dat", "id name url pictureURL", "item_id", "title", "url", "picture")
    # Some tags are of artists whom nobody played and the set does not name.
    yield _as("item_tags", _with_tags(artists, shared), "item_id", "tag")
    yield _as("items", artists, "item_id", "title")
    yield _as("friends", read("user_friends.dat", "userID friendID", "user_id", "friend_id"))


def movielens_100k(files: Files) -> Iterator[RawTable]:
    yield _as("events", read_unquoted(files["u.data"], "\t", _RATINGS))
    columns = ("item_id", "title", "released", "on video", "url", "unknown", *_GENRES_100K)
    movies = read_unquoted(files["u.item"], "|", columns)
    genres = (pl.when(pl.col(genre).str.strip_chars() == "1").then(pl.lit(genre)) for genre in _GENRES_100K)
    yield _as("item_tags", movies, "item_id", pl.concat_list(genres).list.drop_nulls().alias("tag"))
    yield _as("items", movies, "item_id", "title")
    users = read_unquoted(files["u.user"], "|", ("user_id", "age", "gender", "occupation", "zip"))
    yield _as("users", users, pl.exclude("zip"), _ZONE)


def movielens_1m(files: Files) -> Iterator[RawTable]:
    yield _as("events", read_unquoted(files["ratings.dat"], "::", _RATINGS))
    movies = read_unquoted(files["movies.dat"], "::", _MOVIES)
    yield _as("item_tags", movies, "item_id", _GENRES)
    yield _as("items", movies, "item_id", "title")
    users = read_unquoted(files["users.dat"], "::", ("user_id", "gender", "age", "occupation", "zip"))
    jobs = pl.col("occupation").replace({str(code): name for code, name in enumerate(_OCCUPATIONS_1M)})
    yield _as("users", users, pl.exclude("occupation", "zip"), jobs, _ZONE)


def movielens_csv(files: Files) -> Iterator[RawTable]:
    def read(name: str, *columns: str) -> RawTable:
        return read_file(files[name], Table(name, columns), SETTINGS)

    yield _as("events", read("ratings.csv", *_RATINGS))
    # In lower case, a genre and the same word as a user's tag are one.
    given = clean_rows(read("tags.csv", "user_id", "item_id", "tag"))
    shared = _shared_tags(given.with_columns(pl.col("tag").str.to_lowercase()))
    movies = read("movies.csv", *_MOVIES)
    tags = _GENRES.list.eval(pl.element().str.to_lowercase()).list.set_union("tag")
    yield _as("item_tags", _with_tags(movies, shared), "item_id", tags)
    yield _as("items", movies, "item_id", "title")


def filmtrust(files: Files) -> Iterator[RawTable]:
    yield _as("events", read_unquoted(files["ratings.txt"], " ", _RATINGS[:3]))
    trust = read_unquoted(files["trust.txt"], " ", ("user_id", "followee_id", "trust"))
    yield _as("follows", trust, "user_id", "followee_id")


def _as(table: str, raw: RawTable, *columns: str | pl.Expr) -> RawTable:
    """One of our tables, from some columns or all. A list of tags gives a row for each."""
    rows = raw.cells.select(columns or pl.all()).with_columns(line=raw.places)
    if "tag" in rows:
        rows = rows.explode("tag", empty_as_null=False)
    names = rows.drop("line").columns
    header = Header(raw.header.where, names, {name: place for place, name in enumerate(names)})
    raw = replace(raw, table=TABLES[table], header=header, cells=rows.select(names), places=rows["line"])
    return replace(raw, settings=replace(raw.settings, in_folder=True))  # So that its file is its source.


def _with_tags(items: RawTable, tags: pl.DataFrame) -> RawTable:
    cells = clean_rows(items).join(tags, on="item_id", how="left", maintain_order="left")
    return replace(items, cells=cells.with_columns(pl.col("tag").fill_null([])))


def _shared_tags(given: pl.DataFrame) -> pl.DataFrame:
    """Each item's list of the tags that two or more users gave it. A lone one is often a private note."""
    taggers = given.group_by("item_id", "tag").agg(pl.n_unique("user_id"))
    return taggers.filter(pl.col("user_id") > 1).group_by("item_id").agg("tag")
