"""Clients that are silent, slow or oversized, and the callers beside them."""

import json
import resource
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

import pytest
from service.servers import eventually, serving

from likeminded.service import bodies

SECONDS = 0.4
WAIT = 15  # Under the real timeout, so that only eviction can free a place in that time.
BODY = b'{"user_id": "u2"}'
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
ASSET = b"GET /swagger/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
LARGE = json.dumps({"user_ids": [f"{n:01000}" for n in range(100)], "k": 100}).encode()  # 10 MB of reply.

# `/controversial` stands for any slow question: it is answered once the file "go" exists.
SETUP = """
import os, resource, threading, time
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
import likeminded as lm
from likeminded.service import bodies
bodies.CLIENT_SECONDS = {seconds}
answer = lm.SharedInterests.controversial
def slowly(*args, **options):
    if threading.current_thread() is threading.main_thread():  # The warm-up.
        return answer(*args, **options)
    open("asked", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    return answer(*args, **options)
lm.SharedInterests.controversial = slowly
"""


@pytest.fixture(scope="module")
def impatient(paper_ratings, tmp_path_factory):
    setup = SETUP.format(seconds=SECONDS)
    with serving(paper_ratings, tmp_path_factory.mktemp("service"), setup=setup) as server:
        yield server
        assert "Error" not in server.log


@pytest.fixture(scope="module")
def patient(paper_ratings, tmp_path_factory):
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed[0], 4096), allowed[1]))
    setup = SETUP.format(seconds=bodies.CLIENT_SECONDS)
    with serving(paper_ratings, tmp_path_factory.mktemp("service"), setup=setup) as server:
        yield server
    resource.setrlimit(resource.RLIMIT_NOFILE, allowed)


def post(body, more=b""):
    return POST + more + b"Content-Length: %d\r\n\r\n" % len(body) + body


def connect(server, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), WAIT)
    connection.sendall(sent)
    return connection


def reply(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()


def is_dropped(connection, drip=b""):
    """Whether the service lets go of it. With a `drip` nothing is read, and sending is what fails."""
    deadline = time.monotonic() + WAIT
    try:
        while drip and time.monotonic() < deadline:
            connection.sendall(drip)
            time.sleep(SECONDS / 10)
        return not drip and not connection.recv(1)
    except ConnectionError:
        return True


@contextmanager
def slow_question(server):
    """It is being answered throughout the block, and must succeed afterwards."""
    with connect(server, post(b"{}").replace(b"/recommend", b"/controversial")) as connection:
        eventually((server.folder / "asked").exists)
        yield
        (server.folder / "go").touch()
        assert reply(connection)[0] == 200
    for name in "asked", "go":
        (server.folder / name).unlink()


@pytest.mark.parametrize("sent", [b"", POST, post(BODY)[:-1]], ids=["silent", "headers", "body"])
def test_more_stalled_clients_than_open_files_keep_nobody_out(patient, sent):
    with ExitStack() as held, slow_question(patient):
        for _ in range(2):
            stalled = [held.enter_context(connect(patient, sent)) for _ in range(1000)]
            with connect(patient) as caller:
                for _ in range(50):
                    held.enter_context(connect(patient, sent))
                caller.sendall(HEALTH + post(BODY, b"Connection: close\r\n"))
                with caller.makefile("rb") as replies:
                    assert replies.read().count(b"HTTP/1.1 200") == 2
            assert is_dropped(stalled[0])
            assert patient.ask("/").status == 200  # This takes a file of its own.


def test_a_caller_at_the_end_of_a_burst(patient):
    with ExitStack() as held:
        for _ in range(1000):
            held.enter_context(connect(patient))
        assert patient.ask("/health").status == 200
        patient.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(100):
                held.enter_context(connect(patient))
            caller = held.enter_context(connect(patient, HEALTH))
        finally:
            patient.process.send_signal(signal.SIGCONT)
        assert reply(caller)[0] == 200


def test_a_client_that_is_sending_keeps_its_place(patient):
    request = post(BODY.ljust(bodies.BODY_BYTES))
    with ExitStack() as held, connect(patient) as caller:
        for start in range(0, len(request), 300_000):
            for _ in range(400):
                held.enter_context(connect(patient))
            assert patient.ask("/health").status == 200
            caller.sendall(request[start : start + 300_000])
        assert reply(caller)[0] == 200


def test_half_sent_requests_time_out(impatient):
    starts = [b"GET /", POST + b"X-Note: ", post(b" " * 9999)[:-9999], CHUNKED + b"0\r\nX-Note: "]
    cases = [(start, drip, later) for start in starts for drip in (b"", b"a") for later in (False, True)]
    refused_early = starts[2].replace(b"localhost", b"example.invalid")
    cases += [(b"", b"", False), (refused_early, b"a", False)]

    def survives(case):
        start, drip, later = case
        with connect(impatient, HEALTH * later) as connection:
            assert not later or reply(connection)[0] == 200
            connection.sendall(start)
            return not is_dropped(connection, drip)

    with ThreadPoolExecutor(len(cases)) as pool:
        assert [case for case, alive in zip(cases, pool.map(survives, cases), strict=True) if alive] == []


@pytest.mark.parametrize(
    "sent", [post(LARGE), post(LARGE, b"Connection: close\r\n"), ASSET * 20], ids=["kept", "closing", "files"]
)
def test_a_reply_that_is_never_read_times_out(impatient, sent):
    with connect(impatient, sent) as connection:
        assert select.select([connection], [], [], WAIT)[0]
        assert is_dropped(connection, b"a")


def test_a_slow_upload_answer_and_download_are_not_cut_off(impatient):
    request, size = post(LARGE.ljust(bodies.BODY_BYTES)), 2 * bodies.PROGRESS_BYTES
    with slow_question(impatient), connect(impatient) as connection, HTTPResponse(connection) as response:
        for start in range(0, len(request), size):
            time.sleep(SECONDS / 4)
            connection.sendall(request[start : start + size])
        response.begin()
        parts = []
        while part := response.read(1_000_000):
            parts.append(part)
            time.sleep(SECONDS / 5)
    assert len(json.loads(b"".join(parts))["results"]) == 100 * 100


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"a"),
        (POST + b"X-Note: ", b"a"),
        (POST, b"a: b\r\n"),
        (CHUNKED + b"1;", b"a"),
        (CHUNKED + b"0\r\nX-Note: ", b"a"),
    ],
    ids=["line", "header", "headers", "extension", "trailer"],
)
def test_oversized_headers_are_refused_before_they_end(server, start, filler):
    with connect(server, start + filler * (bodies.HEADER_BYTES // len(filler) + 1)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_headers_within_the_limit(server):
    with connect(server, POST + b"Cookie: " + b"a" * (bodies.HEADER_BYTES - 1000)) as connection:
        assert server.ask("/health").status == 200  # By now it has read the unfinished part.
        connection.sendall(b"\r\n" + post(BODY).removeprefix(POST))
        assert reply(connection)[0] == 200


def test_pipelined_requests_are_not_buffered_without_end(server):
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(post(BODY) * 400_000)
