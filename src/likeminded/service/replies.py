"""What a response holds, for the OpenAPI document. Rows are written straight from the model's frames."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Basis = Literal["recent", "past", "circle", "attributes", "none", "unknown"]


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Listed(Row):
    user_id: str
    rank: int
    basis: Basis


class Recommended(Listed):
    item_id: str
    score: float


class Neighbour(Listed):
    other_id: str
    similarity: float


class Suggested(Listed):
    other_id: str
    score: float


class Interest(Listed):
    tag: str
    weight: float


class Member(Listed):
    score: float


class Scored(Row):
    user_id: str
    other_id: str
    similarity: float
    probability: float
    basis: Basis


class Reason(Row):
    reason: str
    contribution: float
    detail: str


class Predicted(Row):
    user_id: str
    item_id: str
    rating: float
    baseline: float
    individual: float
    shared: float
    low: float | None = None
    high: float | None = None
    basis: Basis


class RatedInterest(Row):
    user_id: str
    part: Literal["individual", "shared"]
    share: float | None
    strength: float
    rank: int | None
    tag: str | None = None
    item_id: str | None = None
    lift: float | None
    basis: Basis


class Influencer(Row):
    rank: int
    user_id: str
    score: float
    reach: float
    followers: int
    phi: float
    eta: float


class Fan(Row):
    rank: int
    item_id: str
    ratings: int
    mean: float
    spread: float
    fan_rank: int
    user_id: str
    liking: float
    theta: float


class Title(Row):
    item_id: str
    title: str | None


R = TypeVar("R")


class Results(Row, Generic[R]):
    results: list[R]
    unmatched: list[str] = Field(
        [],
        description="Each id in the request that the data does not know, and likewise for a person. "
        "Left out if there is none.",
        examples=[["user 'u0'", "item 'v0' in only", "1 of 2 friends ('u0')"]],
    )


class Lift(Row):
    size: int
    held_out: int
    recall: float
    low: float
    high: float
    lift: float
    most_active_recall: float
    most_active_lift: float


class Audience(Results[Member]):
    unknown_seeds: int = Field(description="How many of the seeds the data does not mention.")
    lift: list[Lift] = Field([], description="If asked for.")


class Attribute(Row):
    name: str
    categories: list[str] | None = Field(description="Null for a number.")


class User(Row):
    user_id: str
    basis: Basis


class Description(Row):
    kind: Literal["LikeMinded", "SharedInterests"]
    summary: dict[str, Any]
    attributes: list[Attribute]
    examples: list[User] = Field(description="A user of each basis.")


class Health(Row):
    status: Literal["ok"]
    generation: int = Field(description="1 for the first model, and one more for each that replaced it.")
    loaded_at: datetime
    stale: bool = Field(description="The file has changed or gone, and the earlier model still answers.")


class Problem(Row):
    field: str | None = Field(description="The field or header at fault, such as `pairs.3.user_id`.")
    message: str


class Refused(Row):
    detail: list[Problem]
