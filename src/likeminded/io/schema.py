"""The tables of a data folder and their columns, and `likeminded.toml`, which can name them otherwise."""

import json
import math
import re
import tomllib
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from likeminded.core.errors import DataError, UsageError
from likeminded.io.text import chosen_encoding, encoding_option, is_encoding, read_text

USER_COLUMNS = ("user_id", "friend_id", "followee_id", "other_id")
ID_COLUMNS = (*USER_COLUMNS, "item_id", "group_id")
LINKS = ("friends", "follows")
"""The tables whose rows say that one user chose another."""

LOGS = ("events", "messages")
"""The tables that grow with activity, in which a row's time is part of its key."""

SETTINGS_FILE = "likeminded.toml"
REMOVED_FOLDER = "removed"
RESOLUTIONS = {"1s": 10**6, "1min": 60 * 10**6, "1h": 3600 * 10**6, "1d": 86_400 * 10**6}
"""In microseconds."""

DATE_ORDERS = ("day-first", "month-first")
DECIMAL_MARKS = (".", ",")
READINGS = ("positive", "neutral", "negative", "ignored")
"""What `[events.types]` can say of a word."""

MISSING_IDS = ("NULL", "null", "\\N", "None", "NaN", "nan", "<NA>", "#N/A", "undefined", "(not set)")
"""What databases and programs write where a row has no id. `NA` is also a name and a country."""

_CHOICES = {
    "date_order": DATE_ORDERS,
    "decimal": DECIMAL_MARKS,
    "time_unit": ("seconds", "milliseconds", "microseconds", "nanoseconds", "days"),
    "resolution": tuple(RESOLUTIONS),
    "quoting": ("doubled", "backslash", "none"),
    "unusable_rows": ("refuse", "skip"),
}
_SHARED_KEYS = (*_CHOICES, "encoding", "separator", "missing_ids", "rating_scale", "database")
_PLACES = ("file", "query", "table")
_TABLE_KEYS = (*_SHARED_KEYS, *_PLACES, "sheet", "header", "list_separator", "columns", "types")
_ONLY_FOR = {"resolution": LOGS, "rating_scale": ("events",), "types": ("events",)}
_SECTIONS = ("columns", "types")


def _ids(nouns: str) -> tuple[str, str]:
    """Two ranks of spellings: each noun with "id" after it, and then the bare nouns."""
    return " ".join(f"{noun}id" for noun in nouns.split()), nouns


_TIME_SPENT = """
    watchtime watchtimeseconds watchtimems watchseconds watchminutes watchduration secondswatched
    minuteswatched timewatched viewduration playtime playtimeseconds playtimeforever playduration
    secondsplayed minutesplayed hoursplayed msplayed listeningtime listenseconds secondslistened dwelltime
    dwelltimeseconds dwelltimems dwellseconds dwellms dwell timespent timeonpage engagementtimemsec duration
    durationseconds
"""
TIME_SPENT = _TIME_SPENT.split()
"""Spellings of a weight that is a length of time, best first. `duration` is last, as it may be the item's."""

_PUBLISHED = """
    published publishedon publishdate publisheddate publishtime publicationdate releasedate releasedat
    released uploadedat uploaddate uploadtime postedat createdat creationtimestamp created dateadded
"""

_HAPPENINGS = """
    event interaction action activity behavior click clicked view viewed visit order purchase purchased
    transaction invoice review rating rated play played listen listened watched occurred sent joined created
    create creation
"""


def _times(endings: str) -> str:
    """A rank of spellings for when something happened, such as `event_ts` and `order_date`."""
    return " ".join(noun + ending for noun in _HAPPENINGS.split() for ending in endings.split())


# Each column has ranks of spellings, best first, so that `movieId` wins over `movie` when a file has both.
_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "user_id": (*_ids("user u customer member visitor account reviewer person profile"), "userpseudoid"),
    "item_id": _ids(
        "item i movie film product artist track song album book video article game business content asin sku"
        " isbn stockcode"
    ),
    "friend_id": (*_ids("friend other user2 userid2 userb target to"), "friends friendids friendlist"),
    "followee_id": _ids("followee followed following follows trustee other user2 target to"),
    "other_id": _ids("other otheruser recipient receiver user2 userid2 userb target to touser"),
    "group_id": (*_ids("group community club"), "groups groupids"),
    # Names for an instant come before names for a day, so that the finer column wins.
    "time": (
        "timestamp ts datetime eventtime unixtime epoch timeutc timestamputc timestampms",
        "eventtimestamp eventts unixtimestamp unixreviewtime timestampmicros timestampmillis uts",
        "createdat created occurredat sentat joinedat ratedat viewedat playedat",
        _times("timestamp ts datetime at"),
        "utctime actiontime clicktime ordertime purchasetime transactiontime reviewtime ratingtime",
        "date eventdate since",
        _times("date") + " dt ds",
    ),
    "type": (
        "eventtype",
        "actiontype behaviortype behaviourtype interactiontype feedbacktype",
        "eventname",
        "action behavior behaviour",
        "type",
        "event",
    ),
    "weight": ("count plays playcount views clicks quantity", *TIME_SPENT),
    "rating": (
        "ratings stars score",
        "overall overallrating userrating starrating ratingvalue reviewrating reviewscore bookrating",
    ),
    "count": ("messages messagecount weight",),
    "tag": (
        "tagname tagvalue",
        "genre category label topic keyword",
        "tags genres categories labels topics keywords",
        "tagid",
    ),
    "title": ("name itemname itemtitle movietitle productname",),
    "published_at": tuple(_PUBLISHED.split()),
    "vector": ("embedding embeddings vectors",),
    "gender": ("sex",),
}
_LINK_SOURCE = _ids("user u user1 userid1 usera source from fromuser sender follower truster trustor")

_BLOCK_SPELLINGS = {
    "user_id": (_ids("blocker blockinguser")[0], *_LINK_SOURCE, "blocker blockedby"),
    "other_id": (_ids("blocked blockeduser blockee")[0], *_SPELLINGS["other_id"], "blocked blockeduser"),
}


@dataclass(frozen=True)
class Table:
    """A table's columns. With `attributes`, it also takes any column that is not listed."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    attributes: bool = False
    own_spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    may_be_empty: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def id_columns(self) -> list[str]:
        """The columns that name a user, an item, a group or a tag."""
        return [column for column in self.required if column != "vector"]

    def is_cleaned_apart(self, column: str) -> bool:
        """Whether `io/items.py` takes the column's cells as they come, lists and all."""
        return self.name in ("items", "item_vectors") and column not in ("item_id", "title")

    @property
    def list_column(self) -> str | None:
        """The column in which a list stands for a row for each of its members."""
        return self.required[1] if self.name in ("item_tags", *LINKS, "groups", "blocks") else None

    def spellings(self, column: str) -> list[list[str]]:
        """The `plain_name`s that mean a column, in ranks from the best down."""
        ranks = self.own_spellings.get(column, _SPELLINGS.get(column, ()))
        spellings = [rank.split() for rank in ranks]
        if column not in ranks:  # A bare `type` is listed lower, since it may be the item's.
            spellings.insert(0, [plain_name(column)])
        # A bare `id` is the key of a list of users or items, but a row number in a table of pairs.
        if self.required in ((column,), (column, "vector")):
            spellings.insert(2, ["id"])
        return spellings


def link_table(name: str, target: str, optional: tuple[str, ...] = ()) -> Table:
    """A table whose rows lead from one user to another."""
    return Table(name, ("user_id", target), optional, own_spellings={"user_id": _LINK_SOURCE})


TABLES: Mapping[str, Table] = {
    table.name: table
    for table in (
        Table("events", ("user_id", "item_id"), ("time", "type", "weight", "rating")),
        Table("item_tags", ("item_id", "tag")),
        Table("items", ("item_id",), ("title", "published_at"), attributes=True),
        Table("item_vectors", ("item_id", "vector")),
        Table("users", ("user_id",), ("age", "gender", "location"), attributes=True),
        link_table("friends", "friend_id", ("time",)),
        link_table("follows", "followee_id", ("time",)),
        link_table("messages", "other_id", ("time", "count")),
        Table("groups", ("user_id", "group_id"), ("time",)),
        Table("blocks", ("user_id", "other_id"), own_spellings=_BLOCK_SPELLINGS, may_be_empty=True),
        Table("erased", ("user_id",)),
    )
}


@dataclass(frozen=True)
class Settings:
    """How to read one table. `columns` maps our names to the file's; "" leaves a column unread."""

    file: str | None = None
    sheet: str | None = None
    database: str | None = None
    query: str | None = None
    table: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = field(default_factory=chosen_encoding.get)
    separator: str | None = None
    quoting: str | None = None
    header: Sequence[str] | None = None
    list_separator: str | None = None
    missing_ids: Sequence[str] | None = None
    unusable_rows: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    time_unit: str | None = None
    resolution: str | None = None
    rating_scale: Sequence[float] | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    in_folder: bool = True

    def or_set(self, setting: str, section: str) -> str:
        """The end of a message that offers a setting, if there is a `likeminded.toml` to put it in."""
        return f", or set {setting} under [{section}] in {SETTINGS_FILE}" * self.in_folder

    def encoding_fix(self, table: str = "") -> str:
        """The end of a message about a file that is in another encoding."""
        setting = f'set encoding = "cp1252" under [{table}] in {SETTINGS_FILE}, or ' * self.in_folder
        example = setting + encoding_option("cp1252")
        return f", or name its code page, such as cp1250, cp1251 or gbk. For Western Europe's, {example}"


def is_dated(name: str, columns: Collection[str]) -> bool:
    """Whether a table's rows have times. An attribute may be called `time` without dating anything."""
    return "time" in columns and "time" in TABLES[name].optional


def attribute_name(header: str) -> str:
    """The name under which an attribute is kept: `Favourite Colour` becomes `favourite_colour`."""
    header = re.sub(r":(token|float)(_seq)?$", "", header.strip())  # RecBole's headers give a type too.
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", header).casefold()))


def plain_name(header: str) -> str:
    """A name without case, spaces or punctuation, under which its spellings compare equal."""
    return attribute_name(header).replace("_", "")


def type_word(text: str) -> str:
    """A type of event without case or punctuation. A code such as -1, or an emoji, stays as it is."""
    text = text.strip()
    return text if re.fullmatch(r"-?[0-9.]+", text) else plain_name(text) or text


def frame_settings(
    date_order: str | None, event_types: Mapping[str, str] | None = None, **more: Any
) -> Settings:
    """The settings of a table that is given as a frame, and so has no `likeminded.toml`."""
    given = {key: value for key, value in {"date_order": date_order, **more}.items() if value is not None}
    problems = [] if event_types is None else _type_problems("event_types", event_types)
    if problems := problems + _section_problems(given, "", _SHARED_KEYS):
        raise UsageError(" ".join(problems))
    return Settings(**given, types=dict(event_types or {}), in_folder=False)


def read_settings(folder: Path, has_file: Callable[[str], object] = lambda _: True) -> dict[str, Settings]:
    """The settings of every table. Keys above the first section hold for all tables.

    A table that has a section, but no place and no file, is looked for in the database under its name.
    """
    try:
        paths = [path for path in folder.iterdir() if path.name.casefold() == SETTINGS_FILE]
    except (OSError, ValueError) as error:
        raise DataError(
            f"{folder} is not a folder that can be read ({getattr(error, 'strerror', error)}). "
            "Give the folder that holds events.csv and the other tables."
        ) from error
    try:
        document = tomllib.loads(read_text(paths[0], None, "")[0].decode()) if paths else {}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DataError(f"{SETTINGS_FILE} is not valid TOML: {error}. Correct it there.") from error
    if problems := _section_problems(document, "", (*_SHARED_KEYS, *TABLES)):
        raise DataError(*(f"{SETTINGS_FILE}: {problem}" for problem in problems))
    shared = {key: document[key] for key in _SHARED_KEYS if key in document}
    sections = {name: document.get(name, {}) for name in TABLES}
    for name, section in sections.items():
        inherits = name in document and "database" in shared and not has_file(name)
        if ("database" in section or inherits) and section.keys().isdisjoint(_PLACES):
            section["table"] = name
    return {name: Settings(**shared | section) for name, section in sections.items()}


def settings_text(tables: Mapping[str, Settings]) -> str:
    """The text of a `likeminded.toml` that holds these settings: the inverse of `read_settings`."""
    lines = []
    for name, settings in tables.items():
        values = {key: getattr(settings, key) for key in _table_keys(name) if key not in _SECTIONS}
        types = {_quoted(word): reading for word, reading in settings.types.items()}
        for section, keys in (name, values), (f"{name}.columns", settings.columns), (f"{name}.types", types):
            given = [f"{key} = {_quoted(value)}" for key, value in keys.items() if value is not None]
            lines += [f"[{section}]", *given, ""] if given else []
    return "\n".join(lines)


def _quoted(value: object) -> str:
    """A text or a list, as TOML."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _table_keys(name: str) -> list[str]:
    return [key for key in _TABLE_KEYS if name in _ONLY_FOR.get(key, TABLES)]


def _section_problems(section: Mapping[str, Any], prefix: str, keys: Collection[str]) -> list[str]:
    """A message for each unknown key or wrong value in a section, and in the sections within it."""
    problems = []
    if len(places := [key for key in _PLACES if key in section and key in keys]) > 1:
        problems.append(f"[{prefix.rstrip('.')}] has {' and '.join(places)}. Keep one of them.")
    for key, value in section.items():
        name = prefix + key
        if key not in keys:
            problems.append(f"{name!r} is not a setting. Use one of: {', '.join(keys)}.")
        elif key in TABLES or key == "columns":
            inner = _table_keys(key) if key in TABLES else TABLES[prefix.rstrip(".")].columns
            if isinstance(value, dict):
                problems += _section_problems(value, f"{name}.", inner)
            else:
                problems.append(f"{name} is {value!r}. Write it as a section, [{name}].")
        elif key == "types":
            problems += _type_problems(name, value)
        elif key == "rating_scale":
            problems += _scale_problems(name, value)
        elif key in ("header", "missing_ids"):
            if not isinstance(value, list | tuple) or not all(isinstance(one, str) for one in value):
                problems.append(f'{name} is {value!r}. Write it as a list of texts, such as ["a", "b"].')
        elif not isinstance(value, str):
            shown = "not text" if key == "database" else repr(value)  # An address may hold a password.
            problems.append(f"{name} is {shown}. Write it as text in quotes.")
        elif key == "encoding" and not is_encoding(value):
            problems.append(f'{name} is {value!r}, which is no encoding. Give a name such as "cp1252".')
        elif key == "separator" and not re.fullmatch(r'[^"\r\n]+', value):
            problems.append(f'{name} is {value!r}. Give what stands between two fields, such as "::".')
        elif key in _CHOICES and value not in _CHOICES[key]:
            problems.append(f"{name} is {value!r}. Use one of: {', '.join(map(repr, _CHOICES[key]))}.")
    return problems


def _type_problems(name: str, types: object) -> list[str]:
    if not isinstance(types, Mapping):
        return [f'{name} is {types!r}. Give each word its reading, such as "positive".']
    problems, first = [], dict[str, object]()
    for word, reading in types.items():
        if reading not in READINGS:
            problems.append(f"{name}.{word} is {reading!r}. Use one of: {', '.join(map(repr, READINGS))}.")
        elif first.setdefault(type_word(str(word)), reading) != reading:
            problems.append(f"{name} reads {word!r} in two ways, since case and punctuation do not count.")
    return problems


def _scale_problems(name: str, scale: object) -> list[str]:
    match scale:
        case [Real() as low, Real() as high] if -math.inf < float(low) < float(high) < math.inf:
            return []
    return [f"{name} is {scale!r}. Give the lowest and the highest rating, such as [1, 10]."]
