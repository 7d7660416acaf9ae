"""Servers that `.ci/servers` starts on loopback. Each test gets a database or a bucket of its own."""

import json
import os
import uuid
from urllib.request import Request, urlopen

import pytest
from cli.conftest import likeminded  # noqa: F401
from sources.places import run_in_postgres

SECRET_KEY = "wJalr-not-a-real-key"


def server(variable, kind):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the address of {kind} on loopback, as .ci/servers does")
    return os.environ[variable]


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    """No library may use the developer's own account, or ask the machine for one."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "PG"))]:
        monkeypatch.delenv(name)
    closed = "http://127.0.0.1:1"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", closed)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", closed)


@pytest.fixture
def postgres():
    """The address of an empty database."""
    url, name = server("LIKEMINDED_POSTGRES", "a PostgreSQL server"), f"test_{uuid.uuid4().hex}"
    run_in_postgres(url, f"CREATE DATABASE {name}")
    yield f"{url.rpartition('/')[0]}/{name}"
    run_in_postgres(url, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def s3(no_cloud, monkeypatch):
    """The address of an empty bucket."""
    endpoint, name = server("LIKEMINDED_S3", "an S3-compatible server"), uuid.uuid4().hex
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    urlopen(Request(f"{endpoint}/{name}", method="PUT")).close()
    return f"s3://{name}"


@pytest.fixture
def gs(no_cloud, monkeypatch):
    endpoint, name = server("LIKEMINDED_GCS", "an emulator of Google Cloud Storage"), uuid.uuid4().hex
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
    body, headers = json.dumps({"name": name}).encode(), {"Content-Type": "application/json"}
    urlopen(Request(f"{endpoint}/storage/v1/b?project=tests", body, headers)).close()
    return f"gs://{name}"


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)
