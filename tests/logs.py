"""A clean data set's logs, made as messy as real ones and saved in each format."""

import gzip

import numpy as np
import polars as pl

FORMS = ("csv", "jsonl.gz", "parquet parts", "csv.gz parts")


def messy(table, seed=0):
    """Shuffled, with keys that repeat at other amounts, padded ids, other spellings and a useless column."""
    rng = np.random.default_rng(seed)
    rows = pl.concat([table, *[table.gather_every(3)] * 3])
    amount = "weight" if "weight" in rows else "count"
    # Sums of such numbers depend on their order.
    rows = rows.with_columns(pl.col(amount) * rng.random(rows.height))
    if "rating" in rows:
        rows = rows.with_columns(pl.col("rating") - rng.random(rows.height) / 3)
    else:
        rows = pl.concat([rows, rows.head(7).with_columns(other_id="user_id")])
    rows = rows[rng.permutation(rows.height)].with_columns(
        user_id=pl.when(pl.int_range(pl.len()) % 5 == 0)
        .then(" " + pl.col("user_id") + " ")
        .otherwise("user_id"),
        remark=pl.lit('two\nlines, "quoted"'),
    )
    spellings = {"user_id": "User ID", "item_id": "movieId", "other_id": "recipient", "time": "timestamp"}
    return rows.rename(spellings, strict=False)


def save(rows, folder, name, form):
    ending, _, parts = form.partition(" ")
    if not parts:
        _write(rows, folder / f"{name}.{ending}")
        return
    (folder / name).mkdir()
    for number, part in enumerate(rows.iter_slices(rows.height // 3 + 1)):
        if number == 1 and "movieId" in part:
            part = part.with_columns(pl.col("movieId").cast(pl.Int64))
        _write(part, folder / name / f"part-{number}.{ending}")


def _write(rows, path):
    if path.suffix == ".parquet":
        rows.write_parquet(path, row_group_size=300)
        return
    if ".csv" in path.suffixes:
        rows = rows.with_columns(pl.col("timestamp").dt.to_string("%d/%m/%Y %T"))
        text = rows.write_csv(separator=";", decimal_comma=True)
    else:
        text = rows.with_columns(pl.col("timestamp").dt.epoch("ms")).write_ndjson()
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def raw_folder(data, folder, events, messages):
    """Every table, with item ids as digits, and the two logs in the given forms."""
    folder.mkdir()
    for name, table in data.tables.items():
        if "item_id" in table:
            table = table.with_columns(pl.col("item_id").str.strip_prefix("v"))
        if form := {"events": events, "messages": messages}.get(name):
            save(messy(table), folder, name, form)
        else:
            table.write_csv(folder / f"{name}.csv")
    return folder
