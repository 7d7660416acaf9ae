"""Text that stays text when a spreadsheet opens our CSV output, and the way back."""

import polars as pl
import polars.selectors as cs

# Apostrophes already in front count as part of the pattern. Otherwise `=x` and `'=x` would be written alike.
# Spreadsheets for East Asia take the four signs in their full-width forms too.
_FORMULA = r"^'*(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_NUMBER = r"^'*[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def _is_formula(expr: pl.Expr) -> pl.Expr:
    return expr.str.contains(_FORMULA) & ~expr.str.contains(_NUMBER)


def inert(expr: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run. Plain numbers such as -5 are untouched."""
    return pl.when(~_is_formula(expr)).then(expr).otherwise("'" + expr)


def inert_table(table: pl.DataFrame) -> pl.DataFrame:
    """Every heading, and every column of text or categories."""
    headings = pl.select(inert(pl.lit(pl.Series(table.columns, dtype=pl.String)))).to_series()
    texts = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    return table.with_columns(inert(texts)).rename(dict(zip(table.columns, headings, strict=True)))


def original(expr: pl.Expr) -> pl.Expr:
    """The exact inverse of `inert`."""
    return pl.when(expr.str.starts_with("'") & _is_formula(expr)).then(expr.str.slice(1)).otherwise(expr)
