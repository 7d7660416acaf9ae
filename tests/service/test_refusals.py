"""Bad requests, callers who may not ask, and what the log and the metrics keep of them."""

import logging
import socket
import subprocess
import sys

import pytest
from service.servers import PATIENCE, TOKEN

from likeminded.core.errors import UsageError
from likeminded.service import bodies
from likeminded.service.access import VARIABLE, check_address, read_token
from likeminded.service.monitoring import Discreet

U2 = {"user_id": "u2"}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/recommend", {}, "user_id"),
        ("/recommend", U2 | {"person": {}}, "user_id"),
        ("/recommend", {"user_id": " "}, "user_id"),
        ("/recommend", {"user_id": "\ud800"}, "user_id"),
        ("/recommend", {"user_id": "u" * (bodies.ID_LENGTH + 1)}, "user_id"),
        ("/recommend", {"user_ids": ["u2", None]}, "user_ids.1"),
        ("/recommend", {"user_ids": ["u2"] * (bodies.BATCH + 1)}, "user_ids"),
        ("/recommend", {"user_ids": ["u2"] * bodies.BATCH, "k": bodies.MOST_K}, "k"),
        *(("/recommend", U2 | {"k": k}, "k") for k in (0, bodies.MOST_K + 1, True, "ten", float("nan"))),
        ("/recommend", U2 | {"colour": "red"}, "colour"),
        ("/recommend", U2 | {"only": ["typo"]}, "only"),
        ("/recommend", U2 | {"exclude": [" "]}, "exclude"),
        ("/recommend", U2 | {"exclude": ["v1"] * (bodies.LIST + 1)}, "exclude"),
        ("/recommend", U2 | {"min_ratings": 3}, "min_ratings"),
        ("/recommend", U2 | {"where": "colour = 'red'"}, "where"),
        ("/recommend", U2 | {"where": "1 = 1".ljust(bodies.RULE_LENGTH + 1)}, "where"),
        ("/recommend", U2 | {"max_per": {"colour": 1}}, "max_per"),
        ("/recommend", U2 | {"max_per": {"title": 0}}, "max_per.title"),
        ("/recommend", U2 | {"explore": 1.5}, "explore"),
        ("/recommend", U2 | {"offset": bodies.OFFSET + 1}, "offset"),
        ("/recommend", {"user_ids": ["u2"] * 20, "offset": bodies.OFFSET}, "k"),
        ("/recommend", U2 | {"events": [{"item_id": "v1", "time": "soon"}]}, "events"),
        ("/recommend", U2 | {"events": "events.csv"}, "events"),
        ("/recommend", {"user_ids": ["u2", "u7"], "events": ["v1"]}, "events"),
        ("/recommend", {"person": {}, "events": ["v1"]}, "events"),
        ("/explain", {"person": {}, "other_id": "u2", "events": ["v1"]}, "events"),
        ("/similar-items", {}, "item_id"),
        ("/similar-items", {"item_id": " "}, "item_id"),
        ("/similar-items", {"item_id": "v1", "only": ["typo"]}, "only"),
        ("/similar-items", {"item_id": "v1", "where": "SELECT 1"}, "where"),
        ("/users-for", {"item_ids": ["v1"] * (bodies.AUDIENCES + 1)}, "item_ids"),
        ("/users-for", {"item_ids": ["v1", "v2"], "k": bodies.ROWS}, "k"),
        ("/vectors", {"user_ids": ["u2"], "item_ids": ["v1"]}, "user_ids"),
        ("/similar", {"person": {"height": 180}}, "person"),
        ("/similar", {"person": {"age": [24]}}, "person.age"),
        ("/similar", {"person": U2}, "person"),
        ("/similar", {"person": {"events": [{"item_id": "v1", "time": "soon"}]}}, "person"),
        ("/similar", {"person": {"events": [{"item_id": "v1", "weight": "a"}]}}, "person.events.0.weight"),
        ("/score", U2, "other_id"),
        ("/score", {"pairs": [{"other_id": "u2"}]}, "pairs.0.user_id"),
        ("/score", {"pairs": [{"person": {"height": 1}, "other_id": "u2"}]}, "pairs.0.person"),
        ("/explain", U2 | {"item_id": "typo"}, "item_id"),
        ("/lookalike", {}, "seeds"),
        ("/lookalike", {"seeds": ["typo"]}, "seeds"),
        ("/lookalike", {"seeds": ["u2"] * (bodies.SEEDS + 1)}, "seeds"),
        ("/lookalike", {"seeds": ["u2"], "k": bodies.AUDIENCE + 1}, "k"),
        ("/recommend", b"{", "body"),
        ("/recommend", b"[]", "body"),
        ("/recommend", b"", "body"),
    ],
)
def test_a_bad_request_is_told_its_field(server, path, body, field):
    assert server.ask(path, body).fault == (422, field)


@pytest.mark.parametrize("body", [b"[" * 100_000, b"\xff\xfe\xfd", b'{"k": ' + b"9" * 5000 + b"}"], ids=len)
def test_a_body_that_cannot_be_decoded(server, body):
    assert server.ask("/recommend", body).fault == (400, "body")


def test_the_size_of_a_body(server):
    full = b'{"user_id": "u2"}'.ljust(bodies.BODY_BYTES)
    assert server.ask("/recommend", full).rows == server.ask("/recommend", [full]).rows
    assert server.ask("/recommend", [full, b" "]).fault == (413, "body")
    assert server.ask("/recommend", b"", **{"Content-Length": str(len(full) + 1)}).fault == (413, "body")
    assert server.ask("/lookalike", b'{"seeds": ["u2"]}'.ljust(len(full) + 1)).rows


def test_a_question_for_the_other_kind_of_model(server, ratings_server):
    for reply in server.ask("/predict", U2 | {"item_id": "v1"}), ratings_server.ask("/similar", U2):
        assert reply.status == 409
        assert "ratings fit" in reply.text


def test_an_option_for_the_other_kind_of_model(ratings_server):
    assert ratings_server.ask("/recommend", U2 | {"reasons": True}).fault == (422, "reasons")
    assert ratings_server.ask("/recommend", U2 | {"reasons": False, "explore": 0}).rows


def test_without_a_journal_nothing_is_written(server):
    for path, body in ("/events", {"events": [U2 | {"item_id": "v1"}]}), ("/forget", {"user_ids": ["u2"]}):
        assert (reply := server.ask(path, body)).status == 409
        assert "--journal" in reply.text
    assert not server.ask("/model").json["journal"]
    assert sorted(path.name for path in server.folder.iterdir()) == ["log", "model.lm"]


def test_without_a_token_only_local_names_and_pages_are_answered(server):
    for host in "localhost", f"LOCALHOST:{server.port}", "[::1]:80":
        assert server.ask("/recommend", U2, Host=host, Origin=f"http://{host}").rows
    for host in "example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80", "":
        assert server.ask("/health", Host=host).fault == (400, "Host")
    for origin in "http://example.invalid", "null", "http://127.0.0.1:1":
        assert server.ask("/recommend", U2, Origin=origin).fault == (403, "Origin")
    for kind in "text/plain", "application/x-www-form-urlencoded", None:  # What a page can send unasked.
        assert server.ask("/recommend", U2, **{"Content-Type": kind}).fault == (415, "Content-Type")


@pytest.mark.parametrize(
    "header",
    [
        *("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"),
        *("CF-Connecting-IP", "True-Client-IP", "X-Cluster-Client-IP", "X-Azure-ClientIP", "CDN-Loop"),
        *("X-Original-Forwarded-For", "X-Original-URI", "X-Envoy-External-Address", "Tailscale-User-Login"),
    ],
)
def test_a_forwarded_request_needs_a_token(server, ratings_server, header):
    for value in "192.0.2.1", "127.0.0.1", "":
        refused = server.ask("/recommend", U2, **{header: value})
        assert refused.fault == (403, header.title())
        assert VARIABLE in refused.text
    assert ratings_server.ask("/recommend", U2, **{header: "192.0.2.1"}).rows


def test_nginx_without_forwarding_headers_is_told_from_local_callers(server, ratings_server):
    def status(asked, version, header):
        head = f"GET /model HTTP/{version}\r\nHost: 127.0.0.1:{asked.port}\r\n{header}\r\n"
        with socket.create_connection(("127.0.0.1", asked.port)) as connection:
            connection.sendall(f"{head}Authorization: Bearer {TOKEN}\r\n\r\n".encode())
            return int(connection.recv(100).split()[1])

    assert status(server, "1.0", "Connection: close") == 403
    assert status(ratings_server, "1.0", "Connection: close") == 200
    assert status(server, "1.0", "Connection: Keep-Alive") == status(server, "1.0", "Accept: */*") == 200
    for header in "Connection: close", "X-Request-Id: 1", "X-Client-Id: 1", "Traceparent: 1":
        assert status(server, "1.1", header) == 200


def test_with_a_token_every_answer_needs_it(ratings_server):
    paths = set(ratings_server.ask("/openapi.json", Authorization=None).json["paths"]) - {"/health"}
    assert {"/metrics", "/model", "/predict"} < paths
    for given in None, TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Bearer é":
        faults = {ratings_server.ask(path, U2, Authorization=given).fault for path in paths}
        assert faults == {(401, "Authorization")}
    assert ratings_server.ask("/health", Authorization=None).json["status"] == "ok"
    assert ratings_server.ask("/recommend", U2, Host="example.invalid").rows


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "example.invalid", "127.0.0.1.invalid"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(UsageError, match=VARIABLE):
        check_address(host, None)
    check_address(host, TOKEN)


def test_a_token_comes_from_a_file_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "one")
    (file := tmp_path / "token").write_text("two\n")
    assert (read_token(None), read_token(file)) == ("one", "two")
    file.write_text("\n")
    for bad in file, tmp_path / "missing":
        with pytest.raises(UsageError, match=bad.name):
            read_token(bad)


def test_no_start_says_why(server, tmp_path, monkeypatch):
    def failed(*words, setup=""):
        code = f"import sys; {setup}from likeminded.cli.main import run; run()"
        command = [sys.executable, "-c", code, "serve", *map(str, words)]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert ended.returncode
        assert "Traceback" not in ended.stderr
        return ended.stderr

    monkeypatch.delenv(VARIABLE, raising=False)
    (damaged := tmp_path / "damaged.lm").write_text("text")
    assert 'pip install ".[serve]"' in failed(server.path, setup="sys.modules['fastapi'] = None; ")
    assert "in use" in failed(server.path, "--port", server.port)
    assert f"{damaged} is not a likeminded model" in failed(damaged, "--port", 0)
    assert f"{damaged} is not a journal" in failed(server.path, "--port", 0, "--journal", damaged)
    no_sockets = "import socket; socket.create_server = None; "
    assert VARIABLE in failed(server.path, "--host", "0.0.0.0", setup=no_sockets)


def test_the_log_and_the_metrics_hold_nothing_of_a_request(server):
    other, refused = (
        f'likeminded_requests_total{{route="{route}",status="{status}"}}'
        for route, status in (("other", 404), ("/explain", 422))
    )
    before = server.metric(other), server.metric(refused)
    server.ask("/private-id?private-id")
    server.ask("/recommend?private-id", {"user_id": "private-id"})
    server.ask("/explain", U2 | {"item_id": "private-id"})
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"private-id is no request\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert (server.metric(other), server.metric(refused)) == (before[0] + 1, before[1] + 1)
    assert "private-id" not in server.log + server.ask("/metrics").text


def test_a_failure_is_logged_without_its_message(caplog):
    user = "private-id"
    caplog.handler.setFormatter(Discreet())
    try:
        raise KeyError(user) from ValueError(user)
    except KeyError:
        logging.getLogger("asyncio").exception(f"It failed for %s\nfuture: {user}", user)
    assert all(part in caplog.text for part in ("It failed", "KeyError", "test_a_failure_is_logged"))
    assert user not in caplog.text
