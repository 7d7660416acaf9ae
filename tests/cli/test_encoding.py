"""`--encoding` holds for every text file that a command reads."""

from pathlib import Path

import pytest

FILES = {
    "--users": "user_id,city\nu2,Омск\n",
    "--only": "item_id,city\nv1,Омск\n",
    "--events": "item_id,city\nv1,Омск\n",
    "--person": '{"user_id": "Омск"}',
}


@pytest.mark.parametrize("option", FILES)
def test_the_error_names_the_option_that_reads_the_file(likeminded, model_path, option):
    Path("given.txt").write_text(FILES[option], "cp1251")
    words = [
        "recommend",
        model_path,
        option,
        "given.txt",
        *["--user", "u2"] * (option in ("--only", "--events")),
    ]
    refused = likeminded(*words)
    assert refused.code == 1
    assert "given.txt, line" in refused.err
    assert "--encoding cp1252" in refused.err
    read = likeminded(*words, "--encoding", "cp1251")
    assert read.code == 0
    assert read.out.startswith("user_id,")


def test_pairs_and_folders_take_it_too(likeminded, model_path):
    Path("pairs.csv").write_text("user_id,other_id\nu2,Омск\n", "cp1251")
    assert "Омск" in likeminded("score", model_path, "--pairs", "pairs.csv", "--encoding", "cp1251").out
    Path("d").mkdir()
    Path("d/events.csv").write_text("user_id,item_id\nОмск,x\n", "cp1251")
    assert "cp1251" in likeminded("check", "d", "--encoding", "cp1251").out
    assert likeminded("check", "d", "--encoding", "klingon").code == 2
