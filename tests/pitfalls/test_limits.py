"""Input past a limit is refused by a process that is ended if it ever holds 2 GiB."""

import gzip
import io
import json
import re
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

HEADER = b"user_id,item_id\n"
# A cap on address space would count what threads and allocators only reserve, so a watcher enforces this one.
PROGRAM = """
import json, os, resource, sys, threading, time
import likeminded as lm

def watch():
    gibibyte = 2**30 if sys.platform == "darwin" else 2**20
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 * gibibyte:
        time.sleep(0.005)
    os._exit(9)

threading.Thread(target=watch, daemon=True).start()
for path in sys.argv[1:]:
    try:
        if path.endswith(".lm"):
            model = lm.load(path)
            for k in 10**7, 10**7 + 1:
                model.similar(model.users.head(50), k), model.recommend(model.users.head(50), k)
        else:
            lm.import_data("filmtrust", path) if path.endswith(".zip") else lm.Dataset.read(path)
        outcome = "read"
    except lm.LikeMindedError as error:
        outcome = str(error)
    print(json.dumps([path, outcome]), flush=True)
"""


def sparse(path):
    with path.open("wb") as file:
        file.truncate(17 * 2**30)


def repeating(path):
    """A megabyte or two that hold 200 million rows."""
    ids = np.zeros(2_000_000, np.int32)
    rows = pa.table({"user_id": ids, "item_id": ids})
    pq.write_table(rows, path)
    metadata, one = pq.read_metadata(path), pq.read_metadata(path)
    for _ in range(99):
        metadata.append_row_groups(one)
    metadata.write_metadata_file(footer := io.BytesIO())
    content = path.read_bytes()
    path.write_bytes(content[: -8 - int.from_bytes(content[-8:-4], "little")] + footer.getvalue()[4:])


def one_long_text(path):
    ids = pa.DictionaryArray.from_arrays(np.zeros(30_000, np.int32), ["x" * 90_000])
    pq.write_table(pa.table({"user_id": ids, "item_id": ids}), path, store_schema=False)


def workbook(path, stray="B2", change=lambda part: part):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["user_id", "item_id"])
        sheet.write_row("A2", ["a", "x"])
        sheet.write(stray, "y")
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))


def undeclared(part):
    return re.sub(rb"<dimension [^>]*>", b"", part)


def bloated(part, size=65 * 2**20):
    return part.replace(b"<t>y</t>", b"<t>" + b"y" * size + b"</t>")


def echoing(part):
    """Rows that repeat one long text, which is the fifth that the workbook stores."""
    rows = b"".join(b'<row r="%d"><c r="A%d" t="s"><v>4</v></c></row>' % (n, n) for n in range(3, 30_000))
    return bloated(part, 90_000).replace(b"</sheetData>", rows + b"</sheetData>")


def understated(path):
    workbook(path, change=lambda part: bloated(part, 2**20))
    with zipfile.ZipFile(path) as archive:
        size = archive.getinfo("xl/sharedStrings.xml").file_size
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", size), struct.pack("<I", 500)))


def archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("ratings.txt", b"1 1 1\n" * 12 * 2**20)
        file.writestr("trust.txt", b"1 2 1\n")


def holding(make):
    return lambda path: path.write_bytes(make())


FIELD, COLUMNS, EXPANSION = "limit of 100,000 characters", "the limit is 5,000", "250 times its size"
WIDE = {"user_id": [1], "item_id": [1]} | {f"c{number}": [1] for number in range(5000)}
CASES = {
    "size/events.csv": (sparse, "limit of 16 GiB"),
    "gzip/events.csv.gz": (holding(lambda: gzip.compress(b"a,x\n" * 2**22) * 200), EXPANSION),
    "rows/events.parquet": (repeating, EXPANSION),
    "text/events.parquet": (one_long_text, EXPANSION),
    "text/events.xlsx": (lambda path: workbook(path, change=bloated), EXPANSION),
    "repeats/events.xlsx": (lambda path: workbook(path, change=echoing), EXPANSION),
    "false size/events.xlsx": (understated, "cannot be read as a workbook"),
    "extent/events.xlsx": (lambda path: workbook(path, "XFD10000", undeclared), "reaches to XFD10000"),
    "archive/set.zip": (archive, EXPANSION),
    "field/events.csv": (holding(lambda: HEADER + b"a," + b"x" * 2**24), FIELD),
    "field/events.jsonl": (holding(lambda: b'{"user_id": 1, "item_id": "%b"}' % (b"x" * 2**24)), FIELD),
    "field/events.parquet": (
        lambda path: pq.write_table(pa.table({"user_id": [1], "item_id": ["x" * 2**24]}), path),
        FIELD,
    ),
    "columns/events.csv": (holding(lambda: ",".join(WIDE).encode() + b"\n" * 200_000), COLUMNS),
    "columns/events.jsonl": (holding(lambda: json.dumps(dict.fromkeys(WIDE, 1)).encode()), COLUMNS),
    "columns/events.parquet": (lambda path: pq.write_table(pa.table(WIDE), path), COLUMNS),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, best_model):
    """One process reads all, since starting it takes longer than any refusal."""
    best_model.save(model := tmp_path_factory.mktemp("limit") / "m.lm")
    cases = {str(model): "k"}
    for case, (make, _) in CASES.items():
        make(path := tmp_path_factory.mktemp("limit") / case.partition("/")[2])
        cases[str(path if path.suffix == ".zip" else path.parent)] = case
    # Through a shell, so that the peak that it inherits is not this process's.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", PROGRAM, *cases]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    found = {cases[path]: outcome for path, outcome in map(json.loads, done.stdout.splitlines())}
    return dict.fromkeys(cases.values(), f"ended with code {done.returncode}: {done.stderr}") | found


def test_the_greatest_k_takes_no_memory_of_its_own_and_the_next_is_refused(outcomes):
    assert outcomes["k"].startswith("k is 10000001")


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused(outcomes, case):
    assert CASES[case][1] in outcomes[case]
