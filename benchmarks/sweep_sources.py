"""An input's events in each kind of source, for sweep.py. The servers are those of `.ci/servers`.

As a script, it fills one source: python benchmarks/sweep_sources.py FOLDER INPUT SOURCE
"""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import polars as pl
from sweep_inputs import Input

from likeminded.storage.addresses import as_path

SERVERS = {"postgres": "LIKEMINDED_POSTGRES", "s3": "LIKEMINDED_S3", "gs": "LIKEMINDED_GCS"}
BUCKET = "sweep"


def in_parquet(events, folder):
    events.write_parquet(folder / "events.parquet")


def in_csv(events, folder):
    events.write_csv(folder / "events.csv")


def in_delta(events, folder):
    from deltalake import write_deltalake

    write_deltalake(folder / "events", events.to_arrow())


def in_sqlite(events, folder):
    rows = events.with_columns(pl.selectors.datetime().dt.to_string("%F %T%.f"))  # As SQLite writes times.
    with closing(sqlite3.connect(folder / "shop.db")) as connection, connection:
        connection.execute(f"CREATE TABLE events ({', '.join(rows.columns)})")
        connection.executemany(f"INSERT INTO events VALUES ({', '.join('?' * rows.width)})", rows.iter_rows())
    return 'events.database = "shop.db"'


def in_duckdb(events, folder):
    import duckdb

    with duckdb.connect(folder / "shop.db") as connection:
        connection.from_arrow(events.to_arrow()).create("events")
    return 'events.database = "shop.db"'


def in_postgres(events, folder):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(os.environ[SERVERS["postgres"]], autocommit=True) as one, one.cursor() as cursor:
        cursor.adbc_ingest("likeminded_sweep", events.to_arrow(), "replace")
    return 'events = {database = "${LIKEMINDED_POSTGRES}", table = "likeminded_sweep"}'


def in_s3(events, folder):
    return in_bucket(events, folder, "s3", Request(f"{os.environ[SERVERS['s3']]}/{BUCKET}", method="PUT"))


def in_gs(events, folder):
    body, headers = json.dumps({"name": BUCKET}).encode(), {"Content-Type": "application/json"}
    making = Request(f"{os.environ[SERVERS['gs']]}/storage/v1/b?project=sweep", body, headers)
    return in_bucket(events, folder, "gs", making)


def in_bucket(events, folder, scheme, making):
    with suppress(HTTPError):  # It is there already.
        urlopen(making).close()
    events.write_parquet(draft := folder / ".draft")
    (address := as_path(f"{scheme}://{BUCKET}/events.parquet")).upload(draft)
    return f'events.file = "{address}"'


SOURCES = {
    fill.__name__.removeprefix("in_"): fill
    for fill in (in_parquet, in_csv, in_delta, in_sqlite, in_duckdb, in_postgres, in_s3, in_gs)
}
"""Each puts the events in its source, and gives any settings that a data folder needs to read them."""


def is_available(source):
    return source not in SERVERS or bool(os.environ.get(SERVERS[source]))


def use_local_stores():
    """Lead this process and its children to the stand-ins, and to nobody's real account."""
    if endpoint := os.environ.get(SERVERS["s3"]):
        keys = {
            "AWS_ACCESS_KEY_ID": "sweep",
            "AWS_SECRET_ACCESS_KEY": "no-real-key",
            "AWS_REGION": "us-east-1",
        }
        os.environ.update(keys, AWS_ENDPOINT_URL_S3=endpoint, AWS_EC2_METADATA_DISABLED="true")
    if endpoint := os.environ.get(SERVERS["gs"]):
        os.environ["STORAGE_EMULATOR_HOST"] = endpoint


if __name__ == "__main__":
    on, source = Input(Path(sys.argv[1]), sys.argv[2]), sys.argv[3]
    use_local_stores()
    shutil.rmtree(folder := on.sources / source, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "likeminded.toml").write_text(SOURCES[source](on.dataset.tables["events"], folder) or "")
