"""A model file that changes under a running service, and how the service ends."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from service.servers import PATIENCE, eventually, serving

FAILURES = 'likeminded_model_loads_total{outcome="failed"}'


@contextmanager
def steady_requests(server):
    """Gives a list that grows by the generation and rows of each reply. Any error fails the test."""
    done, replies = Event(), []

    def ask():
        while not done.wait(0.01):
            reply = server.ask("/recommend", {"user_id": "u2"})
            replies.append((int(reply.headers["X-Model-Generation"]), reply.rows))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(ask) for _ in range(2)]
        try:
            yield replies
        finally:
            done.set()
            for caller in callers:
                caller.result()


def test_a_file_is_replaced_broken_and_copied_over(tmp_path, paper_model, best_model, paper_ratings):
    def in_use(generation):
        eventually(lambda: replies and replies[-1][0] == generation)
        assert not server.ask("/health").json["stale"]

    def kept(change, reason):
        failures = server.metric(FAILURES)
        change()
        eventually(lambda: reason in server.log)
        assert server.metric(FAILURES) > failures
        assert server.ask("/health").json.items() >= {"generation": 2, "stale": True}.items()

    with serving(paper_model, tmp_path) as server:
        first = server.path.read_bytes()
        with steady_requests(server) as replies:
            in_use(1)
            best_model.save(server.path)
            in_use(2)
            kept(lambda: server.path.write_bytes(first[: len(first) // 2]), f"{server.path} is damaged")
            kept(server.path.unlink, "is not a file")
            kept(lambda: paper_ratings.save(server.path), "holds a SharedInterests model")
            server.path.write_bytes(first)
            in_use(3)
        paper, best = (model.recommend("u2").to_dicts() for model in (paper_model, best_model))
        assert paper != best
        assert all(rows == (best if generation == 2 else paper) for generation, rows in replies)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 130
        assert "Traceback" not in server.log


def test_sigterm_lets_a_request_under_way_finish(tmp_path, paper_ratings):
    body = b'{"user_id": "u2"}'
    head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with (
        serving(paper_ratings, tmp_path) as server,
        socket.create_connection(("127.0.0.1", server.port)) as connection,
        connection.makefile("rb") as reply,
    ):
        connection.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in reply.readline()
        server.process.terminate()
        with pytest.raises(ConnectionError):
            eventually(lambda: not server.ask("/health"))
        connection.sendall(body)
        assert b'{"results":[{"user_id":"u2"' in reply.read()
        assert server.process.wait(PATIENCE) == 0
