"""Tables in SQLite, DuckDB and PostgreSQL."""

import json
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit

import duckdb
import pytest
from sources.places import refusal, relay, run_in_postgres, same_tables

import likeminded as lm
from likeminded.io.sources import databases, sqlite

SHOP = (
    "CREATE TABLE plays (listener text, song text, stars real)",
    "INSERT INTO plays VALUES ('ana', 's1', 4.5), ('bo', 's2', NULL)",
    "CREATE TABLE people (user_id text, age int)",
    "INSERT INTO people VALUES ('ana', 24), ('bo', 31)",
)
TABLES = """
[events]
table = "plays"
[events.columns]
user_id = "listener"
[users]
query = "SELECT user_id, age FROM people; -- everyone"
"""
UUID = "123e4567-e89b-12d3-a456-426614174000"


@dataclass
class Database:
    kind: str
    place: str
    folder: Path

    def run(self, *statements):
        if self.kind == "postgres":
            return run_in_postgres(self.place, *statements)
        path = self.folder / self.place
        opened = (
            sqlite3.connect(path, isolation_level=None) if self.kind == "sqlite" else duckdb.connect(path)
        )
        with closing(opened):
            for statement in statements:
                opened.execute(statement)
        return None

    def named(self, tables, place=None):
        """The data folder, with these settings."""
        (self.folder / "likeminded.toml").write_text(
            f"database = {json.dumps(place or self.place)}\n{tables}"
        )
        return self.folder

    def queried(self, query, more=""):
        return self.named(f"{more}\nevents.query = {json.dumps(query)}")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, tmp_path):
    """Both kinds of file have the same ending, so that their content must tell."""
    (folder := tmp_path / "my #export 100%").mkdir()
    place = request.getfixturevalue("postgres") if request.param == "postgres" else "shop.db"
    (made := Database(request.param, place, folder)).run(*SHOP)
    return made


def only(*kinds):
    return pytest.mark.parametrize("database", kinds, indirect=True)


def as_files(tmp_path, **texts):
    (folder := tmp_path / "clean").mkdir()
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return lm.Dataset.read(folder)


def test_a_table_and_a_query_beside_a_file(database):
    (database.folder / "friends.csv").write_text("user_id,friend_id\nana,bo\n")
    data = lm.Dataset.read(database.named(TABLES))
    assert data.tables["events"]["user_id", "item_id", "rating"].rows() == [
        ("ana", "s1", 4.5),
        ("bo", "s2", None),
    ]
    assert data.tables["users"]["age"].to_list() == [24, 31]
    assert [one.name for one in data.sources.values()] == ["table plays", "users query", "friends.csv"]
    assert not any("Not read" in note for note in data.notes)


@only("duckdb", "postgres")
def test_types_give_what_a_clean_file_does(database, tmp_path):
    database.run(
        "CREATE TYPE deed AS ENUM ('view', 'buy')",
        "CREATE TABLE log (user_id uuid, item_id numeric(25, 2), time timestamptz, type deed, "
        "rating numeric(4, 3), watch_time interval)",
        f"INSERT INTO log VALUES ('{UUID}', 12345678901234567890123, '2024-03-10 01:30:00.25+05:30', 'buy', "
        f"1.500, '1 hour 2 seconds'), ('{UUID}', 7, '2024-03-10 00:00:00-08', 'view', NULL, '1 day')",
        "CREATE TABLE songs (item_id bigint, tags text[], price numeric(6, 3), released date, live boolean)",
        "INSERT INTO songs VALUES (7, ARRAY['Calm', 'Sea, open'], 1.125, '2020-02-29', true), "
        "(8, NULL, NULL, NULL, false), (9, ARRAY[NULL, 'Calm'], 20, NULL, NULL)",
        "CREATE TABLE vectors AS SELECT 7 AS item_id, ARRAY[0.5, -1.25]::numeric(4, 2)[] AS vector",
    )
    settings = '[events]\ntable = "log"\n[items]\ntable = "songs"\n[item_vectors]\ntable = "vectors"'
    clean = as_files(
        tmp_path,
        events="user_id,item_id,time,type,rating,watch_time\n"
        f"{UUID},12345678901234567890123,2024-03-09T20:00:00.25Z,buy,1.5,3602\n"
        f"{UUID},7,2024-03-10T08:00:00Z,view,,86400\n",
        items='item_id,tags,price,released,live\n7,"Calm|Sea, open",1.125,2020-02-29,true\n'
        "8,,,,false\n9,Calm,20,,\n",
        item_vectors='item_id,vector\n7,"[0.5,-1.25]"\n',
    )
    # The setting is about text, and must not make 1,500 of a decimal.
    data = lm.Dataset.read(database.named(f'decimal = ","\n{settings}'))
    assert {name: rows.rows() for name, rows in data.tables.items()} == {
        name: rows.rows() for name, rows in clean.tables.items()
    }


@only("duckdb", "postgres")
@pytest.mark.parametrize("time", ["infinity", "-infinity"])
def test_an_endless_time_is_refused(database, time):
    query = f"SELECT 'ana' AS user_id, 's1' AS item_id, '{time}'::timestamp AS time"
    assert "events query, row 1, column time" in refusal(database.queried(query))


@only("sqlite")
@pytest.mark.parametrize("rows_at_once", [1, 100])
@pytest.mark.parametrize("setting", ["", 'decimal = ","'])
def test_sqlites_loose_types_give_what_a_clean_file_does(
    database, tmp_path, monkeypatch, rows_at_once, setting
):
    monkeypatch.setattr(sqlite, "_ROWS_AT_ONCE", rows_at_once)
    database.run(
        "CREATE TABLE log (user_id, item_id, rating, weight, time)",
        "INSERT INTO log VALUES (1, 9007199254740993, NULL, 1, 1700000000), "
        "(2.0, 5.0, '', 2.125, 1700000001.5),"
        "('007', 5, 4, '3', '1700000002'), (CAST('zoe' AS blob), 6, 1.125, 4, 1700000003)",
    )
    clean = as_files(
        tmp_path,
        events="user_id,item_id,rating,weight,time\n1,9007199254740993,,1,1700000000\n2,5,,2.125,1700000001.5\n"
        "007,5,4,3,1700000002\nzoe,6,1.125,4,1700000003\n",
    )
    assert same_tables(lm.Dataset.read(database.queried("SELECT * FROM log", setting)), clean)


def test_faults_name_the_row_and_every_table(database):
    database.run("INSERT INTO plays VALUES (NULL, 's3', 1)")
    problems = lm.check(database.named(TABLES.replace("user_id, age", "age"))).problems
    assert len(problems) == 2
    assert problems[0].startswith("table plays, row 3, column listener")
    assert problems[1].startswith("users query: no column is named user_id")


def test_a_table_that_is_not_there_is_one_problem(database):
    (problem,) = lm.check(database.named(TABLES.replace("people", "folk"))).problems
    assert problem.startswith("users query cannot be read from the database")
    assert "folk" in problem


def test_a_query_with_no_rows_or_twin_columns(database):
    query = "SELECT listener AS user_id, song AS item_id, 1 AS x, 2 AS x FROM plays"
    assert lm.Dataset.read(database.queried(query)).tables["events"].height == 2
    assert "no rows" in refusal(database.queried(f"{query} WHERE 1 = 0"))


def files_of(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.suffix != ".toml" and path.is_file()
    }


WRITES = [
    "DELETE FROM plays RETURNING listener AS user_id, song AS item_id",
    "WITH gone AS (DELETE FROM plays RETURNING *) SELECT listener AS user_id, song AS item_id FROM gone",
    "SELECT listener AS user_id, song AS item_id FROM plays; COMMIT; DROP TABLE people",
    "SELECT 1) AS one; COMMIT; DROP TABLE people; SELECT * FROM (SELECT 'a' AS user_id, 'b' AS item_id",
    "VACUUM INTO 'copy.db'",
    "COPY plays TO 'copy.csv'",
]


def test_a_query_that_writes_is_refused(database, monkeypatch):
    monkeypatch.chdir(database.folder)
    before, files = lm.Dataset.read(database.named(TABLES)), files_of(database.folder)
    for query in WRITES:
        assert "A query is one SELECT that only reads" in refusal(database.queried(query))
    assert same_tables(lm.Dataset.read(database.named(TABLES)), before)
    assert files_of(database.folder) == files


@only("duckdb", "postgres")
def test_the_database_refuses_a_select_that_writes(database):
    database.run("CREATE SEQUENCE numbers")
    message = refusal(database.queried("SELECT nextval('numbers') AS user_id, song AS item_id FROM plays"))
    assert "read-only" in message


@only("sqlite")
def test_no_file_appears_beside_a_database_in_wal_mode(database):
    database.run("PRAGMA journal_mode = WAL")
    files = files_of(database.folder)
    assert lm.Dataset.read(database.named(TABLES)).tables["events"].height == 2
    assert files_of(database.folder) == files


@only("sqlite")
def test_a_missing_file_is_not_made(database):
    assert "absent.db is no file" in refusal(database.named(TABLES, "absent.db"))
    assert not (database.folder / "absent.db").exists()


@only("sqlite", "duckdb")
def test_a_damaged_file(database):
    path = database.folder / database.place
    path.write_bytes(path.read_bytes()[:5000])
    assert "cannot be" in refusal(database.named(TABLES))


NEWCOMER = ("INSERT INTO plays VALUES ('zoe', 's3', 1)", "INSERT INTO people VALUES ('zoe', 40)")


def meanwhile(monkeypatch, write):
    """Have `write` happen once, after the events have been fetched and before the users are."""
    read_table, waiting = databases._read_table, [write]

    def reading(snapshot, name, settings):
        if name == "users" and waiting:
            waiting.pop()()
        return read_table(snapshot, name, settings)

    monkeypatch.setattr(databases, "_read_table", reading)


def sizes(folder):
    return [rows.height for rows in lm.Dataset.read(folder).tables.values()]


@only("postgres")
def test_one_snapshot_beside_a_writer(database, monkeypatch):
    meanwhile(monkeypatch, lambda: database.run(*NEWCOMER))
    assert sizes(database.named(TABLES)) == [2, 2]
    assert sizes(database.folder) == [3, 3]


@only("sqlite")
def test_one_snapshot_of_sqlite_beside_an_open_writer(database, monkeypatch):
    with closing(sqlite3.connect(database.folder / database.place, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; UPDATE people SET age = 25")
        meanwhile(monkeypatch, lambda: writer.executescript(";".join(NEWCOMER)))
        assert lm.Dataset.read(database.named(TABLES)).tables["users"]["age"].to_list() == [25, 25]
        assert sizes(database.folder) == [3, 3]


@only("sqlite")
@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_sqlite_is_read_again_if_a_writer_comes(database, monkeypatch, mode):
    database.run(f"PRAGMA journal_mode = {mode}")
    meanwhile(monkeypatch, lambda: database.run(*NEWCOMER))
    assert sizes(database.named(TABLES)) == [3, 3]
    assert [path.name for path in files_of(database.folder)] == ["shop.db"]


@only("duckdb")
def test_duckdb_has_no_writer_while_it_is_read(database, monkeypatch):
    script = f"import duckdb; duckdb.connect('shop.db').execute({';'.join(NEWCOMER)!r})"
    outcomes = []

    def write():
        outcomes.append(
            subprocess.run([sys.executable, "-c", script], cwd=database.folder, capture_output=True)
        )

    meanwhile(monkeypatch, write)
    assert sizes(database.named(TABLES)) == [2, 2]
    assert b"lock" in outcomes[0].stderr


MANY = "SELECT n AS user_id, n % 50 AS item_id FROM generate_series(1, 100000) AS n"


@only("postgres")
def test_a_connection_dropped_in_mid_table(database):
    query = f"[events]\nquery = '{MANY}'"
    with relay(database.place) as whole, relay(database.place, most_down=1_000_000) as dropping:
        assert sizes(database.named(query, whole)) == [100_000]
        assert "events query cannot be read from the database" in refusal(database.named(query, dropping))


@only("postgres")
@pytest.mark.parametrize("fault", ["pg_terminate_backend(pg_backend_pid())", "1 / (n - 90000) = 0"])
def test_a_server_that_fails_in_mid_table(database, fault):
    query = f"{MANY} WHERE CASE WHEN n = 90000 THEN {fault} ELSE true END"
    assert "events query cannot be read from the database" in refusal(database.queried(query))


@only("postgres")
def test_a_password_from_the_environment_may_hold_anything(database, monkeypatch, likeminded):
    password, server = "p@ss/w:rd%41 #?&=é", urlsplit(database.place)
    role = server.path[1:]
    database.run(
        f"CREATE ROLE {role} LOGIN PASSWORD '{password}'",
        f"GRANT SELECT ON plays, people TO {role}",
        "INSERT INTO plays SELECT 'u' || n % 20, 's' || n % 7, 1 + n % 5 FROM generate_series(1, 100) AS n",
    )
    monkeypatch.setenv("SHOP_PASSWORD", password)
    place = f"postgresql://{role}:${{SHOP_PASSWORD}}@{server.hostname}:{server.port}{server.path}"
    outcome = likeminded("ratings", "fit", database.named(TABLES, place), "-o", "model.lm")
    assert outcome.code == 0
    assert "p@ss" not in outcome.err
    assert not any(spelling in Path("model.lm").read_bytes() for spelling in (b"p@ss", b"p%40ss"))

    monkeypatch.setenv("SHOP_PASSWORD", "hunter2-wrong")
    message = refusal(database.folder)
    assert "password authentication failed" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    "place",
    [
        "postgresql://ana:hunter2@127.0.0.1:1/shop",
        "postgresql+psycopg2://ana:hunter2@tail/tail%zz@127.0.0.1:1/shop",
        "postgres://127.0.0.1:1/shop?user=ana&password=hunter2%tail&no_such_option=1",
        "postgresql://ana:hunter2@[::1/shop",
        "mysql://ana:hunter2@127.0.0.1:1/shop",
        "host=127.0.0.1 port=1 password=hunter2",
        "s3://key:hunter2@bucket/shop.db",
    ],
)
@pytest.mark.parametrize("written", ["as it is", "as a variable"])
def test_no_password_is_shown(likeminded, monkeypatch, place, written):
    monkeypatch.setenv("SHOP", place)
    folder = Database("", place if written == "as it is" else "${SHOP}", Path.cwd()).named(TABLES)
    with pytest.raises(lm.LikeMindedError) as caught:
        lm.Dataset.read(folder)
    assert caught.value.__cause__ is caught.value.__context__ is None
    outcomes = likeminded("check", folder, "--json"), likeminded("fit", folder, "-o", "model.lm")
    assert all(outcome.code for outcome in outcomes)
    shown = "".join(traceback.format_exception(caught.value)) + repr(outcomes)
    assert "hunter2" not in shown
    assert "tail" not in shown.replace("Detail", "")


@pytest.mark.parametrize(
    ("place", "start"),
    [
        ("u:hunter2@h/db?application_name=a@b", "u:hunter2@h/db?"),
        ("u:hunter2@h?application_name=a@b", "u:hunter2@h?"),
        ("u:a@hunter2@[::1]:5432,h/db", "u:a%40hunter2@[::1]:5432,h/db?"),
        ("u:a?hunter2@h/db", "u:a%3Fhunter2@h/db?"),
        ("h:5432/db?user=me@corp&password=hunter2", "h:5432/db?"),
        ("u:123/hunter2?c=d@h/db", None),
        ("u:a@b/hunter2@h/db", None),
        ("u:hunter2/db", None),
    ],
)
def test_an_address_keeps_its_host_or_is_refused(tmp_path, monkeypatch, place, start):
    driver, place = Mock(**{"connect.side_effect": OSError("down")}), f"postgresql://{place}"
    monkeypatch.setattr(databases.postgres, "from_extra", lambda *_: driver)
    message = refusal(Database("", place, tmp_path).named(TABLES))
    assert "hunter2" not in message + databases.without_password(place)
    if start is None:
        assert ("where its host begins" in message, driver.connect.called) == (True, False)
    else:
        (url,) = driver.connect.call_args.args
        assert url.startswith(f"postgresql://{start}")
        assert "@" not in url.partition("?")[2]


@only("sqlite")
@pytest.mark.parametrize("section", ["[erased]", '[erased.columns]\nuser_id = "user_id"'])
def test_a_section_with_no_place_and_no_file_is_a_table(database, section):
    folder = database.named(TABLES + section)
    assert "table erased cannot be read" in refusal(folder)
    database.run("CREATE TABLE erased AS SELECT 'bo' AS user_id")
    assert lm.Dataset.read(folder).tables["events"]["user_id"].to_list() == ["ana"]
    (folder / "erased.csv").write_text("user_id\nana\n")
    assert lm.Dataset.read(folder).tables["events"]["user_id"].to_list() == ["bo"]


@only("sqlite")
def test_an_unknown_name_in_double_quotes_is_no_text(database):
    query = """SELECT /* ' */ "listener" AS user_id, 'a "b"' AS item_id, 1 AS "x""`" FROM plays"""
    assert lm.Dataset.read(database.queried(query)).tables["events"].row(0)[:2] == ("ana", 'a "b"')
    assert "no such column: lisner" in refusal(database.queried(query.replace("listener", "lisner")))


@only("duckdb")
def test_duckdbs_largest_numbers_are_ids(database):
    big = str(2**128 - 1)
    query = f"SELECT '{big}'::bignum AS user_id, '{big}'::uhugeint AS item_id"
    assert lm.Dataset.read(database.queried(query)).tables["events"].row(0)[:2] == (big, big)


def test_a_database_is_no_data_folder(likeminded):
    outcome = likeminded("fit", "postgresql://ana:hunter2@127.0.0.1:1/shop", "-o", "model.lm")
    assert (outcome.code, "hunter2" in outcome.err) == (2, False)
    assert "A database is named in likeminded.toml" in outcome.err


def test_settings_that_name_no_database(tmp_path):
    assert "${NO_SUCH_NAME}, which is not set" in refusal(
        Database("", "${NO_SUCH_NAME}", tmp_path).named(TABLES)
    )
    (tmp_path / "likeminded.toml").write_text(TABLES)
    assert refusal(tmp_path).count("no database") == 1


@pytest.mark.parametrize(
    ("place", "module", "extra"),
    [
        ("shop.db", "duckdb", "duckdb"),
        ("postgresql://127.0.0.1:1/shop", "adbc_driver_postgresql.dbapi", "postgres"),
    ],
)
def test_a_missing_extra_gives_its_command(tmp_path, monkeypatch, place, module, extra):
    Database("duckdb", "shop.db", tmp_path).run(*SHOP)
    monkeypatch.setitem(sys.modules, module, None)
    assert refusal(Database("", place, tmp_path).named(TABLES)).count(f'pip install ".[{extra}]"') == 1


@only("sqlite", "duckdb")
def test_no_output_overwrites_the_database(database, likeminded):
    files = files_of(database.named(TABLES))
    outcome = likeminded("fit", database.folder, "-o", database.folder / database.place)
    assert "is also an input" in outcome.err
    assert files_of(database.folder) == files


@only("postgres")
def test_times_do_not_depend_on_the_servers_zone(database):
    database.run(f"ALTER DATABASE {urlsplit(database.place).path[1:]} SET timezone = 'Asia/Tokyo'")
    query = "SELECT 1 AS user_id, 2 AS item_id, timestamptz '2024-01-01 23:00Z'::timestamp AS time"
    assert lm.Dataset.read(database.queried(query)).tables["events"]["time"].to_list() == [
        datetime(2024, 1, 1, 23, tzinfo=UTC)
    ]


def test_a_column_of_times_is_not_passed_over(database):
    query = "SELECT listener AS user_id, song AS item_id, '2024-01-01 10:00' AS heard FROM plays"
    assert "'heard' holds times" in refusal(database.queried(query))


@only("postgres")
def test_json_and_padded_text(database):
    query = """SELECT 'ana'::char(8) AS user_id, '{"product": 7}'::jsonb AS properties"""
    data = lm.Dataset.read(database.queried(query, 'events.columns.item_id = "properties.product"'))
    assert data.tables["events"]["user_id", "item_id"].rows() == [("ana", "7")]


@only("sqlite")
def test_the_manuals_settings(database, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/sources.md").read_text(encoding="utf-8")
    (database.folder / "likeminded.toml").write_text(manual.split("```toml")[1].split("```")[0])
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{database.folder / database.place}")
    database.run(
        "CREATE TABLE orders (customer, product, ordered_at, status)",
        "INSERT INTO orders VALUES (1, 'tea', '2025-01-02 10:00', 'paid'), (2, 'jam', '2025-01-03', 'open')",
        "CREATE TABLE customers AS SELECT 1 AS number, 24 AS age",
    )
    tables = lm.Dataset.read(database.folder).tables
    assert (tables["events"]["item_id"].to_list(), tables["users"].rows()) == (["tea"], [("1", 24)])


@only("sqlite")
def test_an_update_from_queries(database):
    pairs = [(f"u{number % 20}", f"s{number % 7}", 1 + number % 5) for number in range(100)]
    database.run(f"INSERT INTO plays VALUES {', '.join(map(str, pairs))}")
    model = lm.SharedInterests(method="paper").fit(lm.Dataset.read(database.named(TABLES)))
    folder = database.queried("SELECT 'zoe' AS user_id, 's1' AS item_id, 3 AS rating")
    (folder / "removed").mkdir()
    (folder / "removed/events.csv").write_text("user_id,item_id\nu0,s0\n")
    assert "Removed 1 row: events 1." in model.update(folder).notes
    assert model.unknown("zoe").is_empty()

    (folder / "removed/events.csv").unlink()
    gone = Database("sqlite", "../shop.db", folder / "removed")
    gone.queried("SELECT listener AS user_id, song AS item_id FROM plays WHERE listener = 'u1'")
    assert "Removed 5 rows: events 5." in model.update(folder).notes
