import logging
import random
import sqlite3
import subprocess
import sys
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import likeminded as lm
from likeminded.core.errors import OptionError, command_line_wording
from likeminded.data.conditions import item_columns, item_groups, matching_items
from likeminded.data.evidence import Evidence

ITEMS = """\
movieId,name,genres,Release Date,year,price,available,in_stock,kids,creator_id,country,Sale Price,order,show
a,Star Wars,Sci-Fi|Action,1977-05-25,1977,9.99,true,yes,1,7,US,0.1,1,x
b,Toy Story,Comedy|Kids,1995-11-22 18:30:00,1995,19.99,false,no,0,007,Großbritannien,0.2,2,y
c,100% Love,Comedy,2011-05-06,2011,5,TRUE,Yes,,1234567890123456789,us,0.3,3,
d,,,,,,,,0,1234567890123456788,,,4,x
"""


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (folder / "items.csv").write_text(ITEMS, encoding="utf-8")
    (folder / "events.csv").write_text("user_id,item_id\nu,a\nu,e\n")  # Item e is not described.
    return Evidence.from_dataset(lm.Dataset.read(folder))


def evidence_of(items, **tables):
    events = pl.DataFrame({"user_id": ["u"], "item_id": items["item_id"][:1]})
    return Evidence.from_dataset(lm.Dataset(events, items=items, **tables))


def matches(evidence, where):
    return evidence.items.series.filter(matching_items(evidence, where)).to_list()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("available AND year >= 1990", "c"),
        ("NOT available", "b"),
        ("available IS NOT TRUE", "bde"),
        ("available = 1 AND available = 'yes' AND in_stock = TRUE AND in_stock = 1 AND in_stock", "ac"),
        ("kids OR in_stock IS FALSE", "ab"),
        ("kids = FALSE", "bd"),
        ("in_stock IN ('yes', 'maybe')", "ac"),
        ("COALESCE(available, TRUE)", "acde"),
        ("price = 9.99", "a"),
        ("price <= 9.99", "ac"),
        ("price > 9.99", "b"),
        ("price IN (9.99, 19.99, -1, .5)", "ab"),
        ("price NOT IN (9.99, NULL)", ""),
        ("price * 2 = 19.98", "a"),
        ("year / 2 = 997.5", "b"),
        ("price / kids > 0", "a"),
        ("year = '1995'", "b"),
        ('"Sale Price" = 0.3 OR `sale_price` = .1', "ac"),
        ("show = 'X' AND order > 1", "d"),
        ("creator_id = 7", "ab"),
        ("creator_id = '007'", "b"),
        ("creator_id = 1234567890123456789", "c"),
        ("creator_id NOT IN (7, 1234567890123456788)", "c"),
        ("creator_id < 10", "ab"),
        ("creator_id IS DISTINCT FROM '7'", "bcde"),
        ("country = 'US' AND UPPER(country) = 'US' AND LOWER(country) = 'us'", "ac"),
        ("country = 'Großbritannien' AND country LIKE 'Groß%'", "b"),
        ("COALESCE(country, 'US') = 'us'", "acde"),
        ("country = 'Atlantis'", ""),
        ("item_id IN ('a', 'e', 'B')", "ae"),
        ("title = 'Toy Story' OR name LIKE 'Star%'", "ab"),
        ("title LIKE 'star%'", ""),
        ("title ILIKE 'star%' OR LOWER(title) LIKE '%love'", "ac"),
        ("title LIKE '%!%%' ESCAPE '!'", "c"),
        ("title NOT LIKE '%!%%' ESCAPE '!'", "ab"),
        ("title LIKE '.*'", ""),
        ("title IS NULL", "de"),
        ("published_at >= '1995-11-22'", "bc"),
        ("release_date < DATE '1995-11-22'", "a"),
        ("published_at = TIMESTAMP '1995-11-22 20:30:00+02:00'", "b"),
        ("DATE(published_at) IN ('1995-11-22', '1977-05-25')", "ab"),
        ("YEAR(published_at) BETWEEN 1977 AND 1995", "ab"),
        ("'Comedy' IN tags", "bc"),
        ("'comedy' NOT IN genres", "ade"),
        ("genre = 'Comedy' AND genre <> 'Kids'", "c"),
        ("tags IN ('Kids', 'Action')", "ab"),
        ("tags LIKE 'sci%'", "a"),
        ("tags IS NULL", "de"),
        ("TRUE -- everything", "abcde"),
    ],
)
def test_a_condition_finds_its_items(evidence, where, expected):
    assert matches(evidence, where) == list(expected)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("availble", "no column 'availble'. Did you mean available? They have 'item_id', 'title'"),
        ('country = "US"', "single quotes"),
        ("movieId = 'a'", "Did you mean item_id?"),
        ("release_year > 1990", "YEAR(published_at)"),
        ("price = 'cheap'", "price is a number, but 'cheap' is text"),
        ("price IN (5, 'cheap')", "price is a number"),
        ("price = TRUE", "price is a number"),
        ("year > '1990-01-01'", "year is a number"),
        ("year > DATE '1990-01-01'", "year is a number"),
        ("published_at > 1990", "YEAR(published_at) >= 1990"),
        ("published_at > '22/11/1995'", "published_at is a date, but '22/11/1995' is no date"),
        ("published_at > 1995-11-22", "published_at >= '1990-01-01'"),
        ("published_at > NOW()", "Write the date"),
        ("published_at + 1 > 0", "published_at is a date"),
        ("available = 'ture'", "available is true or false"),
        ("country = 7", "country is text, but 7 is a number"),
        ("country + 1 > 0", "country is text"),
        ("country = 'NA'", "country IS NULL"),
        ("country <> NULL", "IS NOT NULL"),
        ("country", "country is text, not true or false"),
        ("price", "price > 0"),
        ("price LIKE '9%'", "price is a number"),
        ("tags > 'a'", "tags have no order"),
        ("tags = title", "'Comedy' IN tags"),
        ("'a' IN title", "IN needs tags"),
        ("title LIKE country", "a text in quotes"),
        ("price = 1e", "1e is no number"),
        ("year >= 1990 available", '"year >= 1990 available"'),
        ("year IN", "the list after year IN is empty"),
        ("year >=", "cannot read"),
        ("(year > 1", "cannot read"),
        ("title = 'It's'", "not closed"),
        (" ", "give a condition"),
        ("-- nothing", "condition"),
        (None, "give a condition"),
        ("year > 1; DROP TABLE items", ";, at character 9, is not supported"),
        ("item_id IN (SELECT item_id FROM events)", "SELECT, at character 13"),
        ("read_csv('items.csv') IS NULL", "read_csv, at character 1"),
        ("users.age > 1", "users.age is not supported"),
        ("title REGEXP '(a+)+'", "cannot read"),
    ],
)
def test_a_fault_is_named(evidence, where, message, caplog, capsys):
    with caplog.at_level(logging.DEBUG), pytest.raises(OptionError) as caught:
        matching_items(evidence, where)
    assert caught.value.option == "where"
    assert message in str(caught.value)
    assert not caplog.records
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("title = '" + "x" * 50_000 + "'", "limit is 50,000"),
        ("(" * 17 + "available" + ")" * 17, "16 deep"),
        (" OR ".join(["year = 1"] * 100), "limit is 200"),
        ("COALESCE(year" + ", 1" * 300 + ") > 0", "limit is 200"),
        ("year IN (1" + " -1" * 300 + ")", "limit is 200"),
        ("NOT " * 190 + "available", "cannot read"),
        ("title LIKE '" + "%a" * 41 + "'", "over 40"),
        (" OR ".join(["title = country"] * 21), "over 20 times"),
        ("title LIKE '" + "a" * 201 + "'", "200 characters"),
    ],
    ids=range(9),
)
def test_a_costly_condition_is_refused(evidence, where, message):
    with pytest.raises(OptionError, match=message):
        matching_items(evidence, where)


def test_the_largest_conditions_work(evidence):
    assert matches(evidence, f"year IN ({','.join(map(str, range(-4000, 1996)))})") == ["a", "b"]
    assert matches(evidence, "(" * 16 + "available" + ")" * 16) == ["a", "c"]
    assert matches(evidence, "year" + " + 1" * 190 + " = 2185") == ["b"]


def test_a_command_names_the_option_as_it_is_typed(evidence):
    with command_line_wording(), pytest.raises(OptionError, match=r"^--max-per: .* Did you mean creator_id"):
        item_groups(evidence, "creator")


def test_any_jumble_of_tokens_gives_an_answer_or_an_option_error(evidence, caplog):
    text = """
        year price title tags country available published_at 1 -2.5 'a' '%' '2000-01-01' NULL TRUE \ud800 ""
        AND OR NOT IN IS LIKE ILIKE BETWEEN ESCAPE DISTINCT FROM DATE TIMESTAMP ( ( ) ) , . = < + - * %
        COALESCE( LOWER( YEAR( DATE( ABS(
    """
    rng, answered = random.Random(0), 0
    for _ in range(4000):
        with suppress(OptionError):
            matching_items(evidence, " ".join(rng.choices(text.split(), k=rng.randint(1, 6))))
            answered += 1
    assert answered > 20
    assert not caplog.records


class RandomConditions:
    """Well-typed conditions that mean the same to SQLite."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def one_of(self, depth, leaves, *forms):
        form = self.rng.choice(forms if depth and self.rng.random() < 0.75 else leaves)
        parts = {"n": self.number, "t": self.text, "c": self.condition}
        first, *rest = form.split("$")
        return first + "".join(parts[one[0]](max(depth - 1, 0)) + one[1:] for one in rest)

    def number(self, depth):
        leaves = ["price", "price", "stock", "year", "9.99", "0.1", "-3", "0", "2", "1995"]
        forms = ["$n + $n", "($n - $n)", "$n * $n", "($n * 1.0 / $n)", "stock % 3", "-($n)", "ABS($n)"]
        return self.one_of(depth // 2, leaves, *forms, "COALESCE($n, $n)")

    def text(self, depth):
        leaves = ["title", "title", "item_id", "'ab'", "'Ab c'", "'i1'"]
        return self.one_of(depth // 2, leaves, "LOWER($t)", "UPPER($t)", "COALESCE($t, $t)")

    def condition(self, depth):
        sign, no = self.rng.choice(["=", "<>", "<", "<=", ">", ">="]), self.rng.choice(["", "NOT "])
        pattern = "".join(self.rng.choices("ab%%_.A ", k=self.rng.randint(0, 4)))
        leaves = [
            "available",
            f"$n {sign} $n",
            f"$t {sign} $t",
            f"kind {sign} 'b'",
            f"COALESCE(kind, 'c') {sign} other",
            f"published_at {sign} '2020-01-03'",
            f"$n {no}BETWEEN $n AND $n",
            f"$n {no}IN (9.99, 0, $n, -3)",
            f"stock {no}IN (2, NULL)",
            f"kind {no}IN ('a', 'c')",
            f"$t {no}LIKE '{pattern}'",
            f"$n IS {no}NULL",
            f"kind IS {no}NULL",
            f"kind IS {no}DISTINCT FROM other",
            f"'x' {no}IN tags",
        ]
        forms = ["$c AND $c", "$c OR $c", "NOT $c", "($c)", f"($c) IS {no}TRUE", f"($c) IS {no}FALSE"]
        tests = [f"$n {sign} $n", f"$t {sign} $t", f"($c) IS {no}NULL", "COALESCE($c, $c)"]
        return self.one_of(depth, leaves, *forms, *tests)


def test_random_conditions_agree_with_sqlite():
    rng = random.Random(1)
    choices = {
        "title": ["ab", "Ab c", "AB", "a.b", "b a", "ba"],
        "price": [9.99, 0.1, 19.99, -3.0, 0.0],
        "stock": [0, 2, -4, 7],
        "year": [1995, 2001],
        "available": [True, False],
        "kind": ["a", "b", "c"],
        "other": ["b", "c", "d"],
        "published_at": ["2020-01-02", "2020-01-03", "2020-01-04"],
    }
    columns = {name: rng.choices([*some, None], k=80) for name, some in choices.items()}
    items = pl.DataFrame({"item_id": [f"i{n}" for n in range(80)], **columns})
    tags = [(item, tag) for item in items["item_id"] for tag in "xy" if rng.random() < 0.4]
    evidence = evidence_of(items, item_tags=pl.DataFrame(tags, ["item_id", "tag"], orient="row"))
    database = sqlite3.connect(":memory:")
    database.execute("PRAGMA case_sensitive_like = ON")
    database.execute(f"CREATE TABLE items ({', '.join(items.columns)})")
    database.executemany(f"INSERT INTO items VALUES ({', '.join('?' * items.width)})", items.rows())
    database.execute("CREATE TABLE item_tags (item, tag)")
    database.executemany("INSERT INTO item_tags VALUES (?, ?)", tags)
    conditions, partial_answers = RandomConditions(0), 0
    for _ in range(1000):
        where = conditions.condition(4)
        sql = where.replace("IN tags", "IN (SELECT tag FROM item_tags WHERE item = item_id)")
        expected = [item for (item,) in database.execute(f"SELECT item_id FROM items WHERE {sql} ORDER BY 1")]
        assert matches(evidence, where) == expected, where
        partial_answers += 0 < len(expected) < 80
    database.close()
    assert partial_answers > 500


def test_a_column_that_is_constant_or_differs_for_every_item_can_be_tested():
    ids = [f"i{n:02}" for n in range(50)]
    evidence = evidence_of(pl.DataFrame({"item_id": ids, "available": True, "creator_id": range(50)}))
    assert matches(evidence, "available AND creator_id = 7") == ["i07"]
    assert matches(evidence, "NOT available") == []


def test_numbers_and_dates_stay_exact_through_an_update_and_a_model_file(tmp_path):
    data = lm.synthesize(60)
    items = {"item_id": ["v1", "v2"], "views": [2**24, 2**24 + 1], "age": [0, 12]}
    items["expires"] = ["2025-03-01 12:00:00", "2025-03-01 12:00:01"]
    model = lm.LikeMinded().fit(lm.Dataset(data.tables["events"], items=pl.DataFrame(items)))
    later = {"item_id": ["v3"], "views": [2**24 + 3], "age": [0], "expires": ["2025-03-01 12:00:02"]}
    model.update(items=pl.DataFrame(later)).save(tmp_path / "model.lm")
    evidence = lm.load(tmp_path / "model.lm")._state.evidence
    assert matches(evidence, "views IN (16777217, 16777219)") == ["v2", "v3"]
    assert matches(evidence, "expires > '2025-03-01 12:00:00'") == ["v2", "v3"]
    assert matches(evidence, "expires = '2025-03-01 12:00:02' AND YEAR(expires) = 2025") == ["v3"]
    assert matches(evidence, "age < 12") == ["v1", "v3"]
    with pytest.raises(OptionError, match="expires is a date"):
        matching_items(evidence, "expires > 2020")


def test_groups_are_codes_of_equal_values(evidence):
    assert item_groups(evidence, "country").tolist() == [1, 0, 1, -1, -1]
    assert item_groups(evidence, "Sale Price").tolist() == [0, 1, 2, -1, -1]
    assert item_groups(evidence, "available").tolist() == [1, 0, 1, -1, -1]
    assert item_groups(evidence, "title").tolist() == [1, 2, 0, -1, -1]
    assert item_groups(evidence, "creator_id").dtype == np.int32


def test_tags_make_groups_only_if_no_item_has_several(evidence):
    single = evidence_of(pl.DataFrame({"item_id": list("abcd"), "genre": ["Rock", "Jazz", "rock", None]}))
    assert item_groups(single, "genre").tolist() == [1, 0, 1, -1]
    with pytest.raises(OptionError, match="several tags") as caught:
        item_groups(evidence, "genres")
    assert caught.value.option == "max_per"


def test_columns_are_listed_with_their_kinds(evidence):
    kinds = dict(item_columns(evidence))
    assert len(kinds) == 14
    assert [name for name, kind in kinds.items() if kind == "flag"] == ["available", "in_stock", "kids"]
    names = "title", "published_at", "tags", "price", "creator_id"
    assert [kinds[name] for name in names] == ["text", "date", "tags", "number", "category"]


def test_the_parser_is_not_imported_until_a_condition_needs_it():
    code = "import sys, likeminded.data.conditions; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
