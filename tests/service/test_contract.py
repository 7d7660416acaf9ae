"""The service does what its OpenAPI document and its manual page say."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from service.servers import PATIENCE, serving

from likeminded.service import bodies

MANUAL = (Path(__file__).parents[2] / "docs/service.md").read_text(encoding="utf-8")
RATED = "predict|influencers|controversial"


@pytest.fixture(scope="module")
def journalled(best_model, tmp_path_factory):
    with serving(best_model, tmp_path_factory.mktemp("service"), options=["--journal", "journal"]) as server:
        yield server


def test_the_manuals_examples(journalled):
    if not shutil.which("curl"):
        pytest.skip("install curl to run the service's examples")
    blocks = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    script = "".join(block for block in blocks if block.startswith("ask"))
    script = script.replace("http://127.0.0.1:8000", journalled.address)
    output = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout
    *replies, forgot = [json.loads(line) for line in output.splitlines()]
    assert (len(replies) + 1, forgot["users"]) == (script.count("\nask "), 1)
    assert all((reply.get("results") or reply["stored"]) and "unmatched" not in reply for reply in replies)
    assert '"unknown"' not in output


@pytest.mark.parametrize(
    ("fixture", "paths"),
    [("journalled", f"^/(?!{RATED})"), ("ratings_server", f"{RATED}|interests")],
)
def test_generated_requests_get_documented_replies_and_no_server_error(request, tmp_path, fixture, paths):
    server = request.getfixturevalue(fixture)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.address}/openapi.json"]
    command += ["--include-path-regex", paths, "--header", f"Authorization: Bearer {server.token}"]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += ["--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1"]
    command += ["--suppress-health-check", "all", "--request-timeout", str(PATIENCE)]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert int(re.search(r"(\d+) generated", ended.stdout)[1]) > 30


def test_the_manual_has_every_route_limit_and_metric(server):
    stated = re.findall(r"\| ([\d,]+) \|$", MANUAL, re.MULTILINE)
    assert sorted(stated) == sorted(
        f"{value:,}" for name, value in vars(bodies).items() if name.isupper() and isinstance(value, int)
    )
    assert all(f"{path}`" in MANUAL for path in server.ask("/openapi.json").json["paths"])
    offered = re.findall(r"# TYPE (likeminded_\w+)", server.ask("/metrics").text)
    assert set(re.findall(r"`(likeminded_\w+)`", MANUAL)) == {one for one in offered if "_created" not in one}
