"""Public data sets, from the files that their publishers give out."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.request import urlopen

import polars as pl

from likeminded.core.errors import DataError, listed, one_of
from likeminded.core.process import refuse_if_forked
from likeminded.core.progress import report
from likeminded.data.dataset import Dataset
from likeminded.io.cleaning import clean_rows
from likeminded.io.files import Readers, check_present, read_file
from likeminded.io.raw import Fault, Header, RawTable, row_numbers
from likeminded.io.schema import TABLES, Settings, Table, plain_name
from likeminded.io.text import check_size, chosen_encoding, encoding_option, open_zip, read_text
from likeminded.storage.atomic import scratch_folder

_SETTINGS = Settings(encoding=None, time_unit="seconds", list_separator="", missing_ids=(), in_folder=False)
_LATIN_1_FILES = ("u.item", "movies.dat", "tags.dat")
"""The files that are not published as Unicode."""

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**16

Files = Mapping[str, Path]
Layout = Callable[[Files], Iterator[RawTable]]
"""Makes our tables from a set's files. Rows keep their lines, so that a fault is cited as usual."""

_LASTFM_FILES = ("user_artists.dat", "user_taggedartists.dat", "tags.dat", "artists.dat", "user_friends.dat")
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
_IS_GENRE = pl.element() != "(no genres listed)"
_GENRES = pl.col("genres").fill_null("").str.split("|").list.filter(_IS_GENRE).alias("tag")

_GROUPLENS = "https://files.grouplens.org/datasets"
_MOVIELENS_TERMS = (
    "for research, with credit in what you publish. Commercial use needs permission from GroupLens, and you "
    "may not suggest that it or the University of Minnesota endorses your work. {sharing} The full terms are "
    "in the set's README."
)
_NO_SHARING = "Passing the data on needs permission too."
_SAME_TERMS = "You may pass the data on, changed or not, on the same terms."
_MOVIELENS_PAPER = (
    "F. M. Harper and J. A. Konstan (2015). The MovieLens Datasets: History and Context. ACM Transactions on "
    "Interactive Intelligent Systems 5(4), 19. doi:10.1145/2827872"
)

# Unpacking often puts a set's own folder into another, named after the zip file.
_DEPTHS = ("*", "*/*", "*/*/*")


@dataclass(frozen=True)
class PublicSet:
    """A set that can be imported: where it is published, on what terms, and which files make its tables."""

    name: str
    url: str
    terms: str
    citation: str
    files: tuple[str, ...]
    tables: Layout

    @property
    def conditions(self) -> tuple[str, str]:
        """The terms of use and the citation, as sentences to show."""
        return f"Terms of {self.name}, in short: {self.terms}", f"Cite: {self.citation}"


def import_data(name: str, source: str | os.PathLike[str] | None = None) -> Dataset:
    r"""Import a public data set.

    Args:
        name: "hetrec2011-lastfm-2k", "ml-100k", "ml-1m", "ml-latest-small" or "filmtrust".
        source: Its zip file, the unpacked folder, or the web address of the zip file. By default, the
            publisher's zip file is downloaded.

    Returns:
        The clean tables. The set's terms of use and its citation are the first of their `notes`.

    Example:
        >>> data = lm.import_data("ml-100k")  # doctest: +SKIP

        From a folder, here with a few lines in the published form:

        >>> from pathlib import Path
        >>> Path("filmtrust").mkdir()
        >>> _ = Path("filmtrust/ratings.txt").write_text("1 7 3.5\n2 7 4\n")
        >>> _ = Path("filmtrust/trust.txt").write_text("1 2 1\n")
        >>> lm.import_data("filmtrust", "filmtrust")
        <Dataset events: 2, follows: 1>
    """
    refuse_if_forked()
    public = public_set(name)
    with scratch_folder("likeminded-") as scratch:
        files = _find_files(public, public.url if source is None else source, scratch)
        return _Imported(public.tables(files), public.conditions)


def public_set(name: str) -> PublicSet:
    return PUBLIC_SETS[one_of("name", name, list(PUBLIC_SETS))]


class _Imported(Dataset):
    """A data set from raw tables that have already been read."""

    def __init__(self, tables: Iterable[RawTable], notes: tuple[str, ...]) -> None:
        raws = {raw.table.name: raw for raw in tables}
        self._load(Readers({name: partial(raws.pop, name) for name in raws}, notes))


def _lastfm(files: Files) -> Iterator[RawTable]:
    def read(name: str, header: str, *columns: str) -> RawTable:
        return _read_unquoted(files[name], "\t", columns, header)

    yield _as("events", read("user_artists.dat", "userID artistID weight", "user_id", "item_id", "weight"))
    words = clean_rows(read("tags.dat", "tagID tagValue", "tag", "title"))
    columns = "user_id", "item_id", "tag", "day", "month", "year"
    given = read("user_taggedartists.dat", "userID artistID tagID day month year", *columns)
    shared = _shared_tags(clean_rows(given).join(words, on="tag").with_columns(tag="title"))
    artists = read("artists.dat", "id name url pictureURL", "item_id", "title", "url", "picture")
    # Some tags are of artists whom nobody played and the set does not name.
    yield _as("item_tags", _with_tags(artists, shared), "item_id", "tag")
    yield _as("items", artists, "item_id", "title")
    yield _as("friends", read("user_friends.dat", "userID friendID", "user_id", "friend_id"))


def _movielens_100k(files: Files) -> Iterator[RawTable]:
    yield _as("events", _read_unquoted(files["u.data"], "\t", _RATINGS))
    columns = ("item_id", "title", "released", "on video", "url", "unknown", *_GENRES_100K)
    movies = _read_unquoted(files["u.item"], "|", columns)
    genres = (pl.when(pl.col(genre).str.strip_chars() == "1").then(pl.lit(genre)) for genre in _GENRES_100K)
    yield _as("item_tags", movies, "item_id", pl.concat_list(genres).list.drop_nulls().alias("tag"))
    yield _as("items", movies, "item_id", "title")
    users = _read_unquoted(files["u.user"], "|", ("user_id", "age", "gender", "occupation", "zip"))
    yield _as("users", users, pl.exclude("zip"), _ZONE)


def _movielens_1m(files: Files) -> Iterator[RawTable]:
    yield _as("events", _read_unquoted(files["ratings.dat"], "::", _RATINGS))
    movies = _read_unquoted(files["movies.dat"], "::", _MOVIES)
    yield _as("item_tags", movies, "item_id", _GENRES)
    yield _as("items", movies, "item_id", "title")
    users = _read_unquoted(files["users.dat"], "::", ("user_id", "gender", "age", "occupation", "zip"))
    jobs = pl.col("occupation").replace({str(code): name for code, name in enumerate(_OCCUPATIONS_1M)})
    yield _as("users", users, pl.exclude("occupation", "zip"), jobs, _ZONE)


def _movielens_csv(files: Files) -> Iterator[RawTable]:
    def read(name: str, *columns: str) -> RawTable:
        return read_file(
            files[name], Table(name, columns), replace(_SETTINGS, encoding=chosen_encoding.get())
        )

    yield _as("events", read("ratings.csv", *_RATINGS))
    # In lower case, a genre and the same word as a user's tag are one.
    given = clean_rows(read("tags.csv", "user_id", "item_id", "tag"))
    shared = _shared_tags(given.with_columns(pl.col("tag").str.to_lowercase()))
    movies = read("movies.csv", *_MOVIES)
    tags = _GENRES.list.eval(pl.element().str.to_lowercase()).list.set_union("tag")
    yield _as("item_tags", _with_tags(movies, shared), "item_id", tags)
    yield _as("items", movies, "item_id", "title")


def _filmtrust(files: Files) -> Iterator[RawTable]:
    yield _as("events", _read_unquoted(files["ratings.txt"], " ", _RATINGS[:3]))
    follows = _read_unquoted(files["trust.txt"], " ", ("user_id", "followee_id", "trust"))
    yield _as("follows", follows, "user_id", "followee_id")


def _movielens(name: str, files: tuple[str, ...], tables: Layout, sharing: str) -> PublicSet:
    url, terms = f"{_GROUPLENS}/movielens/{name}.zip", _MOVIELENS_TERMS.format(sharing=sharing)
    return PublicSet(name=name, url=url, terms=terms, citation=_MOVIELENS_PAPER, files=files, tables=tables)


PUBLIC_SETS = {
    public.name: public
    for public in (
        PublicSet(
            name="hetrec2011-lastfm-2k",
            url=f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip",
            terms="non-commercial use only; for anything else, ask Last.fm. The full terms are in the set's "
            "readme.txt.",
            citation="Last.fm, http://www.lastfm.com, and if you wish I. Cantador, P. Brusilovsky and "
            "T. Kuflik (2011). 2nd Workshop on Information Heterogeneity and Fusion in Recommender Systems "
            "(HetRec 2011). RecSys 2011.",
            files=_LASTFM_FILES,
            tables=_lastfm,
        ),
        _movielens("ml-100k", ("u.data", "u.item", "u.user"), _movielens_100k, _NO_SHARING),
        _movielens("ml-1m", ("ratings.dat", "movies.dat", "users.dat"), _movielens_1m, _NO_SHARING),
        _movielens("ml-latest-small", ("ratings.csv", "movies.csv", "tags.csv"), _movielens_csv, _SAME_TERMS),
        PublicSet(
            name="filmtrust",
            url="https://guoguibing.github.io/librec/datasets/filmtrust.zip",
            terms="its author, Guibing Guo, states no licence, and asks researchers to cite the paper.",
            citation="G. Guo, J. Zhang and N. Yorke-Smith (2013). A Novel Bayesian Similarity Measure for "
            "Recommender Systems. IJCAI 2013, 2619-2625.",
            files=("ratings.txt", "trust.txt"),
            tables=_filmtrust,
        ),
    )
}


def _find_files(public: PublicSet, source: str | os.PathLike[str], scratch: Path) -> dict[str, Path]:
    """The set's files by their published names. What must be fetched or unpacked goes to `scratch`."""
    path, name = Path(source), os.fspath(source)
    if name.lower().startswith(("http://", "https://")):
        _download(name, path := scratch / "download.zip")
    check_present(path)
    if path.is_dir():
        held = (file.relative_to(path).as_posix() for depth in _DEPTHS for file in path.glob(depth))
        return {file: path / place for file, place in _locate(public, held, name).items()}
    with open_zip(path, name, "a zip file", "Give the whole zip file, or the unpacked folder.") as archive:
        # Only our own names are written to, so no member's name can lead out of the folder.
        for file, member in _locate(public, archive.namelist(), name).items():
            with archive.open(member) as packed, (scratch / file).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    return {file: scratch / file for file in public.files}


def _locate(public: PublicSet, held: Iterable[str], name: str) -> dict[str, str]:
    """Where each of the set's files is among the paths `held`, in the topmost folder that has them all."""
    folders: dict[PurePosixPath, dict[str, str]] = defaultdict(dict)
    for place in held:
        path = PurePosixPath(place.replace("\\", "/"))
        folders[path.parent][path.name.casefold()] = place

    def having(one: PublicSet) -> list[PurePosixPath]:
        return [folder for folder, files in folders.items() if files.keys() >= set(one.files)]

    if not (whole := having(public)):
        lacking = [[file for file in public.files if file not in files] for files in [*folders.values(), {}]]
        nearest = min(lacking, key=len)
        other = next((one.name for one in PUBLIC_SETS.values() if having(one)), None)
        fix = f"It holds {other}: import it by that name." if other else f"Get the whole set at {public.url}"
        raise DataError(f"{name} is no copy of {public.name}: it lacks {listed(nearest)}. {fix}")
    top = [folder for folder in whole if len(folder.parts) == min(len(one.parts) for one in whole)]
    if len(top) > 1:
        copies = listed(map(str, sorted(top)))
        raise DataError(f"{name} holds {public.name} in each of {copies}. Give just one.")
    return {file: folders[top[0]][file] for file in public.files}


def _download(url: str, target: Path) -> None:
    """Fetch one file from the web, within the size limit. Anything short of the whole file is an error."""
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, target.open("wb") as file:
            if response.headers.get_content_type() == "text/html":
                raise HTTPException("the server sent a web page in its place")
            total = response.length or 0
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                check_size(url, max(file.tell(), total))
                report("Downloading", file.tell(), total)
            # A connection that closes early looks like the end of the file.
            if file.tell() < total:
                raise HTTPException(f"it broke off after {file.tell():,} of {total:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()
        raise DataError(
            f"{url} could not be downloaded ({error}). Try again, or get the file another way and give its "
            "path as the source."
        ) from error


def _read_unquoted(path: Path, separator: str, columns: Sequence[str], header: str = "") -> RawTable:
    """Read a research set's text: a fixed row of fields, never quoted, the first of them a number.

    `header` is the published first line, if there is one.
    """
    published = "latin-1" if path.name.casefold() in _LATIN_1_FILES else None
    text, encoding = read_text(path, chosen_encoding.get() or published, _SETTINGS.encoding_fix())
    if encoding == published and not chosen_encoding.get() and re.search("Ã[\x80-\xbf]", text.decode()):
        fix = f"Get the set again, or {encoding_option('utf-8')}"
        raise DataError(f"{path.name} is published as Latin-1, but this copy was saved as UTF-8. {fix}.")
    lines = pl.Series([text.decode()]).str.replace_all("\r\n?", "\n").str.split("\n")[0]
    rows = pl.DataFrame({"text": lines, "line": row_numbers(len(lines))})
    rows = rows.filter(pl.col("text").str.strip_chars(f" \t{separator}") != "")
    if rows.height < 1 + bool(header):
        raise DataError(f"{path.name} has no rows. Get the set again.")
    if header and plain_name(rows["text"][0]) != plain_name(header):
        raise DataError(f"{path.name} does not start with the published header, {header}. Get the set again.")
    rows = rows.slice(1) if header else rows
    fields, width = rows["text"].str.strip_chars(" ").str.split(separator), len(columns)
    cells = pl.DataFrame({name: fields.list.get(at, null_on_oob=True) for at, name in enumerate(columns)})
    names = Header.from_names(path.name, columns)
    table, settings = Table(path.name, tuple(columns)), replace(_SETTINGS, encoding=encoding)
    raw = RawTable(table, settings, path.name, names, cells, rows["line"], unit="line", encoding=encoding)
    sound = (fields.list.len() >= width) & (fields.list.slice(width).list.join("") == "")
    sound &= cells.to_series().str.contains(r"^\s*[0-9]+\s*$")
    if not sound.all():
        problem = f"is not a row as published: {width} fields with {separator!r} between. Get the set again."
        whole = replace(raw, cells=rows.select(pl.col("text").alias(columns[0])))
        raise DataError(*whole.describe(columns[0], Fault(~sound, problem)))
    return raw


def _as(table: str, raw: RawTable, *columns: str | pl.Expr) -> RawTable:
    """One of our tables, from some columns or all. A list of tags gives a row for each."""
    rows = raw.cells.select(columns or pl.all()).with_columns(line=raw.places)
    if "tag" in rows:
        rows = rows.explode("tag", empty_as_null=False)
    names = rows.drop("line").columns
    header = Header.from_names(raw.header.where, names)
    raw = replace(raw, table=TABLES[table], header=header, cells=rows.select(names), places=rows["line"])
    return replace(raw, settings=replace(raw.settings, in_folder=True))  # So that its file is its source.


def _with_tags(items: RawTable, tags: pl.DataFrame) -> RawTable:
    """The items, each with its list of tags, which may be empty."""
    cells = clean_rows(items).join(tags, on="item_id", how="left", maintain_order="left")
    return replace(items, cells=cells.with_columns(pl.col("tag").fill_null([])))


def _shared_tags(given: pl.DataFrame) -> pl.DataFrame:
    """Each item's list of the tags that two or more users gave it. A lone one is often a private note."""
    taggers = given.group_by("item_id", "tag").agg(pl.n_unique("user_id"))
    return taggers.filter(pl.col("user_id") > 1).group_by("item_id").agg("tag")
