"""What a model has stored, as plain rows."""

import polars as pl
from fixtures import table

import likeminded as lm
from likeminded.data.evidence import SIDES
from likeminded.data.periods import instant_text


def stored(model, name="events", *columns):
    """The rows of a table: its ids, and then these columns."""
    evidence = model._fitted.evidence
    rows = evidence.tables[name]
    cells = [
        getattr(evidence, side).texts(ends)
        for side, ends in zip(SIDES[name], (rows.left, rows.right), strict=True)
    ]
    for column in columns:
        values = rows.columns[column]
        if column == "time":
            cells.append([instant_text(int(time)).removesuffix("T00:00:00Z") for time in values])
        else:
            cells.append(
                evidence.event_types.texts(values)
                if column == "type"
                else pl.Series(values, nan_to_null=True)
            )
    return list(zip(*cells, strict=True))


def small(columns, text, **tables):
    """A quick model of a few events."""
    window = 30 if "time" in columns else None
    return lm.LikeMinded(method="paper", window=window, threads=1).fit(
        lm.Dataset(table(columns, text), **tables)
    )
