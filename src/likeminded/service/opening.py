"""Making a model ready to answer."""

from contextlib import suppress
from functools import partial
from typing import TypeAlias

import polars as pl

import likeminded as lm

AnyModel: TypeAlias = lm.LikeMinded | lm.SharedInterests


def examples(model: AnyModel) -> pl.DataFrame:
    """A user of each basis."""
    return model.users.unique("basis", keep="first", maintain_order=True)


def warm(model: AnyModel) -> None:
    """First answers compile kernels and build indexes, which no caller should wait for."""
    users, item = [*examples(model)["user_id"]], model.items["item_id"][0]
    questions = [partial(model.recommend, users), partial(model.recommend, lm.Person(events=[item]))]
    if isinstance(model, lm.LikeMinded):
        questions += [
            *(partial(ask, users) for ask in (model.similar, model.interests, model.suggest_friends)),
            partial(model.score, [(users[0], user) for user in users]),
            partial(model.explain, users[0], other=users[-1]),
            partial(model.explain, users[0], item=item),
        ]
    else:
        questions.append(partial(model.predict, [(user, item) for user in users]))
    for question in questions:
        with suppress(lm.DataError, lm.UsageError):  # Some data cannot answer some questions.
            question()
