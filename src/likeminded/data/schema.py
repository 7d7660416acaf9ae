"""The tables of a data folder, their columns, and the other names under which exports give them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

USER_COLUMNS = ("user_id", "friend_id", "followee_id", "other_id")
ID_COLUMNS = (*USER_COLUMNS, "item_id", "group_id")
LOGS = ("events", "messages")
"""The tables that grow with activity, in which a row's time is part of its key."""


def _ids(nouns: str) -> tuple[str, str]:
    return " ".join(f"{noun}id" for noun in nouns.split()), nouns


# Each column has ranks of spellings, best first, so that `movieId` wins over `movie` when a file has both.
_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "user_id": _ids("user u customer member visitor account reviewer person profile"),
    "item_id": _ids(
        "item i movie film product artist track song album book video article game business content asin sku"
        " isbn"
    ),
    "friend_id": _ids("friend other user2 userid2 userb target to"),
    "followee_id": _ids("followee followed following follows trustee other user2 target to"),
    "other_id": _ids("other otheruser recipient receiver user2 userid2 userb target to touser"),
    "group_id": _ids("group community club"),
    "time": (
        "timestamp ts datetime eventtime unixtime epoch timeutc timestamputc timestampms",
        "date eventdate createdat created occurredat sentat joinedat ratedat viewedat playedat since",
    ),
    "weight": ("count plays playcount views clicks quantity",),
    "rating": ("ratings stars score",),
    "count": ("messages messagecount weight",),
    "tag": (
        "tagname tagvalue",
        "genre category label topic keyword",
        "tags genres categories labels topics keywords",
        "tagid",
    ),
    "title": ("name itemname itemtitle movietitle productname",),
    "gender": ("sex",),
}
_LINK_SOURCE = _ids("user u user1 userid1 usera source from fromuser sender follower truster trustor")


@dataclass(frozen=True)
class Table:
    """A table's columns. With `attributes`, it also takes any column that is not listed."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    attributes: bool = False
    own_spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional

    def spellings(self, column: str) -> list[list[str]]:
        """The `plain_name`s that mean a column, in ranks from its own name down."""
        ranks = self.own_spellings.get(column, _SPELLINGS.get(column, ()))
        spellings = [[plain_name(column)], *(rank.split() for rank in ranks)]
        # A bare `id` is the key of a list of users or items, but a row number in a table of pairs.
        if self.required in ((column,), (column, "title")):
            spellings.insert(2, ["id"])
        return spellings


def link_table(name: str, target: str, optional: tuple[str, ...] = ()) -> Table:
    """A table whose rows lead from one user to another."""
    return Table(name, ("user_id", target), optional, own_spellings={"user_id": _LINK_SOURCE})


TABLES: Mapping[str, Table] = {
    table.name: table
    for table in (
        Table("events", ("user_id", "item_id"), ("time", "weight", "rating")),
        Table("item_tags", ("item_id", "tag")),
        Table("items", ("item_id", "title")),
        Table("users", ("user_id",), ("age", "gender", "location"), attributes=True),
        link_table("friends", "friend_id", ("time",)),
        link_table("follows", "followee_id", ("time",)),
        link_table("messages", "other_id", ("time", "count")),
        Table("groups", ("user_id", "group_id"), ("time",)),
        Table("erased", ("user_id",)),
    )
}


def attribute_name(header: str) -> str:
    """The name under which a column of `users` is kept: `Favourite Colour` becomes `favourite_colour`."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", header).casefold()))


def plain_name(header: str) -> str:
    """A name without case, spaces or punctuation, under which its spellings compare equal."""
    return attribute_name(header).replace("_", "")
