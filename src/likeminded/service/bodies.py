"""What a request may say. Every value is typed here, so that none can reach the model as a file's path."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)

from likeminded.service import limits

# Pydantic puts the tag of a union's member into the place of an error, where it names no field.
FORMS = _IDS, _MAPPING, _ROWS = "<ids>", "<mapping>", "<rows>"


def _form(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict | BaseModel):
        return _ROWS
    return _MAPPING if isinstance(value, dict) else _IDS


def _flag_as_text(value: object) -> object:
    return str(value) if isinstance(value, bool) else value


Id = Annotated[
    str,
    Field(min_length=1, max_length=limits.ID_LENGTH, coerce_numbers_to_str=True),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": limits.ID_LENGTH}),
]
Value = Annotated[
    str,
    Field(max_length=limits.ID_LENGTH, coerce_numbers_to_str=True),
    BeforeValidator(_flag_as_text),
    WithJsonSchema({"type": ["string", "number", "boolean"], "maxLength": limits.ID_LENGTH}),
]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Flag = Annotated[bool, Field(strict=True)]
K = Annotated[int, Field(strict=True, ge=1, le=limits.K, description="The length of each list.")]
MinRatings = Annotated[int, Field(strict=True, ge=2, le=2**31 - 1)]

_LIST = Field(max_length=limits.LIST, fail_fast=True)
_BATCH = Field(min_length=1, max_length=limits.BATCH, fail_fast=True)
Ids = Annotated[list[Id], _LIST]
_Listed = Annotated[Ids, Tag(_IDS)]
_Amounts = Annotated[dict[Id, Number], Field(max_length=limits.LIST), Tag(_MAPPING)]
Items = Annotated[
    _Listed | Annotated[dict[Id, Ids], Field(max_length=limits.BATCH), Tag(_MAPPING)],
    Discriminator(lambda value: _MAPPING if isinstance(value, dict) else _IDS),
]


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    CHOICES: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Of each of these sets of fields, exactly one is given."""

    @model_validator(mode="after")
    def _chosen(self) -> Self:
        for names in self.CHOICES:
            if sum(getattr(self, name) is not None for name in names) != 1:
                raise ChoiceError(names)
        return self


class ChoiceError(ValueError):
    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(f"Give exactly one of {', '.join(names[:-1])} and {names[-1]}")
        self.field = names[0]


class Event(Body):
    item_id: Id
    time: Value | None = None
    weight: Number | None = None
    rating: Number | None = None


class Message(Body):
    other_id: Id
    time: Value | None = None
    count: Number | None = None


class Person(BaseModel):
    """Someone who is not in the data. Any other key is an attribute, such as `age`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Value | None]

    user_id: Id | None = Field(None, description="A label for the results, which no user may have.")
    friends: Ids | None = None
    follows: Ids | None = None
    followers: Ids | None = None
    groups: Ids | None = None
    events: (
        Annotated[_Listed | _Amounts | Annotated[list[Event], _LIST, Tag(_ROWS)], Discriminator(_form)] | None
    ) = Field(None, description="Items' ids, a weight for each id, or rows.")
    messages: (
        Annotated[_Listed | _Amounts | Annotated[list[Message], _LIST, Tag(_ROWS)], Discriminator(_form)]
        | None
    ) = Field(None, description="Users' ids, a count for each id, or rows.")


class One(Body):
    user_id: Id | None = None
    person: Person | None = None


class Lists(One):
    """Give one of `user_id`, `user_ids` and `person`."""

    model_config = _example(user_id="u2", k=10)
    CHOICES = (("user_id", "user_ids", "person"),)

    user_ids: Annotated[list[Id], _BATCH] | None = None
    k: K = 10


class Similar(Lists):
    exact: Flag = Field(False, description="Score every active user, however many there are.")


class Recommend(Lists):
    only: Items | None = Field(None, description="Offer only these items: a list, or one for each user's id.")
    exclude: Items | None = Field(None, description="Never offer these, given likewise.")
    include_seen: Flag = False
    min_ratings: MinRatings | None = Field(None, description="For a ratings model.")


class Interests(Lists):
    k: K | None = Field(None, description="By default 10, or 5 with a ratings model.")  # type: ignore[assignment]
    by: Literal["tag", "item"] | None = Field(None, description="For a ratings model.")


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
    level: Number = Field(0.9, ge=0.5, le=0.99, description="The share of true ratings from low to high.")


class Explain(One):
    """Give `user_id` or `person`, and `other_id` or `item_id`."""

    model_config = _example(user_id="u2", item_id="v1")
    CHOICES = (("user_id", "person"), ("other_id", "item_id"))

    other_id: Id | None = None
    item_id: Id | None = None


class Lookalike(Body):
    """Give `seeds`, `people` or both."""

    model_config = _example(seeds=["u2", "u7"], k=100)

    seeds: list[Id] = Field([], max_length=limits.SEEDS, fail_fast=True)
    people: list[Person] = Field([], max_length=limits.BATCH, description="Seeds who are not in the data.")
    k: int = Field(1000, strict=True, ge=1, le=limits.AUDIENCE, description="The size of the audience.")
    exclude: list[Id] = Field([], max_length=limits.SEEDS, fail_fast=True, description="Users to leave out.")
    lift: Flag = Field(False, description="Also test how well such an audience finds held-out seeds.")


class Influencers(Body):
    model_config = _example(item_id="v1", k=10)

    item_id: Id | None = Field(None, description="The item to spread. By default, any item.")
    k: K = 10


class Controversial(Body):
    model_config = _example(k=10)

    k: K = 10
    fans: int = Field(3, strict=True, ge=1, le=limits.ROWS // limits.K)
    min_ratings: MinRatings | None = None


class Titles(Body):
    model_config = _example(item_ids=["v1", "v2"])

    item_ids: Ids
