"""What a request may say, and its limits. Every value is typed, so none can reach the model as a path."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    create_model,
    model_validator,
)

from likeminded import options

MOST_K = 1_000
BATCH = 1_000  # Users, items or pairs.
AUDIENCES = 100  # Items in /users-for, each of which takes a pass over all users.
ROWS = 100_000  # Lists times their last rank.
OFFSET = 10_000
RULE_LENGTH = 10_000  # Characters in `where`.
LIST = 10_000  # Ids or events in any other list.
SEEDS = 100_000  # Also for those excluded from an audience.
AUDIENCE = 200_000
ID_LENGTH = 1_000
BODY_BYTES = 1_000_000
LOOKALIKE_BODY_BYTES = 10_000_000
WAITING = 1_000  # Requests in one queue.
HEADER_BYTES = 64_000  # Buffered of an unfinished request line with its headers, or of a trailer.
CONNECTIONS = 10_000
CLIENT_SECONDS = 20  # For a client to finish a request or take a reply, or else to move `PROGRESS_BYTES`.
PROGRESS_BYTES = 100_000
_MOST_OF_OPTION = {options.FANS: ROWS // MOST_K, options.OFFSET: OFFSET}
_FORM_HELP = {
    **dict.fromkeys(["items", "others"], " A list, or an object with a list for each user's id."),
    "caps": " An object with a count for each column.",
    "events": " Rows, each with `user_id` if several are asked about. For one user, also as in a person.",
}

# Pydantic puts the tag of a union's member into the place of an error, where it names no field.
FORMS = _IDS, _MAPPING, _ROWS = "<ids>", "<mapping>", "<rows>"


def _form(value: object) -> str:
    """Which of `FORMS` a value is given in."""
    if isinstance(value, list) and value and isinstance(value[0], dict | BaseModel):
        return _ROWS
    return _MAPPING if isinstance(value, dict) else _IDS


def _flag_as_text(value: object) -> object:
    return str(value) if isinstance(value, bool) else value


Id = Annotated[
    str,
    Field(min_length=1, max_length=ID_LENGTH, coerce_numbers_to_str=True),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": ID_LENGTH}),
]
Value = Annotated[
    str,
    Field(max_length=ID_LENGTH, coerce_numbers_to_str=True),
    BeforeValidator(_flag_as_text),
    WithJsonSchema({"type": ["string", "number", "boolean"], "maxLength": ID_LENGTH}),
]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Flag = Annotated[bool, Field(strict=True)]

_LIST = Field(max_length=LIST, fail_fast=True)
_BATCH = Field(min_length=1, max_length=BATCH, fail_fast=True)
Ids = Annotated[list[Id], _LIST]
_Listed = Annotated[Ids, Tag(_IDS)]
_Amounts = Annotated[dict[Id, Number], Field(max_length=LIST), Tag(_MAPPING)]
Items = Annotated[
    _Listed | Annotated[dict[Id, Ids], Field(max_length=BATCH), Tag(_MAPPING)],
    Discriminator(lambda value: _MAPPING if isinstance(value, dict) else _IDS),
]


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    CHOICES: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Of each of these sets of fields, exactly one is given."""

    MOST_K: ClassVar[int] = MOST_K

    @model_validator(mode="after")
    def _chosen(self) -> Self:
        for names in self.CHOICES:
            if sum(getattr(self, name) is not None for name in names) != 1:
                raise ChoiceError(names)
        return self


class ChoiceError(ValueError):
    """Not exactly one of some fields was given."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(f"Give exactly one of {', '.join(names[:-1])} and {names[-1]}")
        self.field = names[0]


class Event(Body):
    item_id: Id
    time: Value | None = None
    type: Value | None = None
    weight: Number | None = None
    rating: Number | None = None


class UserEvent(Event):
    user_id: Id | None = None


class NewEvent(Event):
    user_id: Id
    event_id: Id | None = Field(None, description="Of a user's events with the same one, the first counts.")


class Message(Body):
    other_id: Id
    time: Value | None = None
    count: Number | None = None


_Events = Annotated[_Listed | _Amounts | Annotated[list[Event], _LIST, Tag(_ROWS)], Discriminator(_form)]
_UserEvents = Annotated[
    _Listed | _Amounts | Annotated[list[UserEvent], _LIST, Tag(_ROWS)], Discriminator(_form)
]
_Messages = Annotated[_Listed | _Amounts | Annotated[list[Message], _LIST, Tag(_ROWS)], Discriminator(_form)]


class Person(BaseModel):
    """Someone who is not in the data. Any other key is an attribute, such as `age`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Value | None]

    user_id: Id | None = Field(None, description="A label for the results, which no user may have.")
    friends: Ids | None = None
    follows: Ids | None = None
    followers: Ids | None = None
    blocks: Ids | None = None
    groups: Ids | None = None
    events: _Events | None = Field(None, description="Items' ids, a weight for each id, or rows.")
    messages: _Messages | None = Field(None, description="Users' ids, a count for each id, or rows.")


class One(Body):
    user_id: Id | None = None
    person: Person | None = None


class Lists(One):
    """Give one of `user_id`, `user_ids` and `person`."""

    model_config = _example(user_id="u2", k=10)
    CHOICES = (("user_id", "user_ids", "person"),)

    user_ids: Annotated[list[Id], _BATCH] | None = None
    k: int | None = None  # Each route declares it.


class ItemLists(Body):
    """Give `item_id` or `item_ids`."""

    model_config = _example(item_id="v1", k=10)
    CHOICES = (("item_id", "item_ids"),)

    item_id: Id | None = None
    item_ids: Annotated[list[Id], _BATCH] | None = None
    k: int = 0  # Each route declares it.


class Audiences(ItemLists):
    """Give `item_id` or `item_ids`."""

    MOST_K = ROWS

    item_ids: Annotated[list[Id], Field(min_length=1, max_length=AUDIENCES, fail_fast=True)] | None = None


class Vectors(Body):
    """Give `user_ids` or `item_ids`."""

    model_config = _example(item_ids=["v1", "v2"])
    CHOICES = (("user_ids", "item_ids"),)

    user_ids: Annotated[list[Id], _BATCH] | None = None
    item_ids: Annotated[list[Id], _BATCH] | None = None


class UserPair(One):
    CHOICES = (("user_id", "person"),)

    other_id: Id


class ItemPair(One):
    CHOICES = (("user_id", "person"),)

    item_id: Id


class Score(One):
    """Give `pairs`, or the fields of one pair."""

    model_config = _example(user_id="u2", other_id="u7")
    CHOICES = (("user_id", "person", "pairs"), ("other_id", "pairs"))

    other_id: Id | None = None
    pairs: Annotated[list[UserPair], _BATCH] | None = None


class Predict(One):
    """Give `pairs`, or the fields of one pair."""

    model_config = _example(user_id="u2", item_id="v1")
    CHOICES = (("user_id", "person", "pairs"), ("item_id", "pairs"))

    item_id: Id | None = None
    pairs: Annotated[list[ItemPair], _BATCH] | None = None


class Explain(One):
    """Give `user_id` or `person`, and `other_id` or `item_id`."""

    model_config = _example(user_id="u2", item_id="v1")
    CHOICES = (("user_id", "person"), ("other_id", "item_id"))

    other_id: Id | None = None
    item_id: Id | None = None


class Lookalike(Body):
    """Give `seeds`, `people` or both."""

    model_config = _example(seeds=["u2", "u7"], k=100)
    MOST_K = AUDIENCE

    seeds: list[Id] = Field([], max_length=SEEDS, fail_fast=True)
    people: list[Person] = Field([], max_length=BATCH, description="Seeds who are not in the data.")
    lift: Flag = Field(False, description="Also test how well such an audience finds held-out seeds.")


class Influencers(Body):
    model_config = _example(item_id="v1", k=10)

    item_id: Id | None = Field(None, description="The item to spread. By default, any item.")


class Controversial(Body):
    model_config = _example(k=10)


class Titles(Body):
    model_config = _example(item_ids=["v1", "v2"])

    item_ids: Ids


class Search(Body):
    model_config = _example(kind="items", text="v1", k=10)

    kind: Literal["items", "groups", "users"]
    text: str = Field("", max_length=ID_LENGTH, description="Any part of an id, or of an item's title.")
    k: int = Field(10, strict=True, ge=1, le=MOST_K)


class NewEvents(Body):
    model_config = _example(events=[{"user_id": "u2", "item_id": "v1", "event_id": "e1"}])

    events: Annotated[list[NewEvent], _LIST]

    def identify(self, key: str) -> None:
        """Give an id, from the request's own key, to each event that a retry could not be told from."""
        for place, event in enumerate(self.events):
            if event.event_id is None and event.time is None:
                event.event_id = repr((key, place, event.item_id, event.type))


class Forget(Body):
    """Give `user_ids`, `item_ids` or both."""

    model_config = _example(user_ids=["someone"])

    user_ids: Ids = Field([], description="Users to erase. This cannot be undone.")
    item_ids: Ids = Field([], description="Items to take down.")
    undo: Flag = Field(False, description="Put these items back, if the journal has not been folded since.")


def with_options(base: type[Body], *questions: options.Question) -> type[Body]:
    """The body with a field for each declared option of a route's question, or of its two.

    Of two questions, the second is the ratings model's.
    """
    usual, for_ratings = ({one.name: one for one in questions[at].options} for at in (0, -1))
    fields: dict[str, Any] = {}
    for name, option in (for_ratings | usual).items():
        default, text = option.default, option.help + _FORM_HELP.get(option.kind, "")
        # Where the kinds of model differ, the field is null by default, and the model in use decides.
        if name not in usual or name not in for_ratings:
            text += f" {'Not' if name in usual else 'Only'} for a ratings model."
            default, text = None, text if default is None else f"{text} By default {default}."
        elif (other := for_ratings[name].default) != default:
            default, text = None, f"{text} By default {default}, or {other} with a ratings model."
        nullable = default is None or option is options.MIN_RATINGS  # Null on every route, as on /recommend.
        kind = _field_type(option, base.MOST_K)
        fields[name] = (kind | None if nullable else kind), Field(default, description=text)
    title = questions[0].name.title().replace("-", "")
    return create_model(title, __base__=base, __doc__=base.__doc__, **fields)


def _field_type(option: options.Option[Any], most_k: int) -> Any:
    """A declared option as Pydantic reads it, within the service's own limits."""
    most = _MOST_OF_OPTION.get(option, most_k if option.name == "k" else option.high)
    forms: dict[options.OptionKind, Any] = {
        "count": Annotated[int, Field(strict=True, ge=option.low, le=most)],
        "share": Annotated[Number, Field(ge=option.low, le=option.high)],
        "flag": Flag,
        "choice": Literal[option.choices or ("",)],
        "text": Annotated[str, Field(max_length=RULE_LENGTH)],
        "caps": Annotated[
            dict[Id, Annotated[int, Field(strict=True, ge=1)]], Field(max_length=options.MOST_CAPS)
        ],
        "items": Items,
        "others": Items,
        "catalogue": Ids,
        "events": _UserEvents,
        "users": Annotated[list[Id], Field(max_length=SEEDS, fail_fast=True)],
    }
    return forms[option.kind]
