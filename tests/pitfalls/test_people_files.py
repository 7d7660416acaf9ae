"""`--person` is read as the tables are."""

import pytest

from likeminded.cli.answering import read_people
from likeminded.core.errors import DataError

ZOE = '{"user_id": "zoé", "location": "Zürich", "friends": [7, "007", "NA", 9007199254740993]}'
SAVED_AS = {
    "plain": ZOE.encode(),
    "BOM": ZOE.encode("utf-8-sig"),
    "UTF-16": ZOE.encode("utf-16"),
    "an array over several lines": ("[\r\n" + ZOE.replace(", ", ",\r\n") + "]\r\n\r\n").encode(),
    "other keys": ZOE.replace("user_id", "User ID").replace("friends", "Friends").encode(),
    "other forms of ids": ZOE.replace("[7", "[7.0").replace("NA", " NA ").replace("é", "e\u0301").encode(),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it(tmp_path, content):
    (path := tmp_path / "[new] people.json").write_bytes(content)
    zoe = read_people([str(path)])[0]["zoé"]
    assert zoe.attributes == {"location": "Zürich"}
    assert zoe.tables["friends"]["friend_id"] == ["7", "007", "NA", "9007199254740993"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"user_id": ""}', "person 2: .* is empty"),
        ('{"friends": [1.2e16]}', "person 2: .* lost digits"),
        ('{"events": [{"item_id": "a", "rating": NaN}]}', "person 2: .* column rating: 'NaN'"),
        ('{"events": [{"item_id": "a", "time": "2015-02-30"}]}', "person 2: .* column time"),
        ('{"user_id": "open}', "not valid JSON: .* line 2"),
        (ZOE, "describes 'zoé' again"),
    ],
)
def test_a_fault_is_cited_by_file_and_person(tmp_path, content, message):
    (path := tmp_path / "new.jsonl").write_text(f"{ZOE}\n{content}", encoding="utf-8")
    with pytest.raises(DataError, match=f"new.jsonl.*{message}"):
        read_people([str(path)])
