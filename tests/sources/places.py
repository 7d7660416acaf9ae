"""Filling databases and buckets, and a relay that breaks the connections to them."""

import os
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from adbc_driver_postgresql import dbapi
from pyarrow import fs

import likeminded as lm


def refusal(data):
    """The message with which the data is refused."""
    with pytest.raises(lm.DataError) as caught:
        lm.Dataset.read(data)
    return str(caught.value)


def same_tables(one, other):
    return one.tables.keys() == other.tables.keys() and all(
        rows.equals(other.tables[name]) for name, rows in one.tables.items()
    )


def run_in_postgres(url, *statements):
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


def store_of(address):
    """A client of the test's own, and the address as it spells it."""
    scheme, _, key = address.partition("://")
    if scheme == "s3":
        return fs.S3FileSystem(region="us-east-1", endpoint_override=os.environ["LIKEMINDED_S3"]), key
    host = urlsplit(os.environ["LIKEMINDED_GCS"]).netloc
    return fs.GcsFileSystem(anonymous=True, scheme="http", endpoint_override=host), key


def put(address, content):
    store, key = store_of(address)
    with store.open_output_stream(key, compression=None) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def put_folder(address, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            put(f"{address}/{path.relative_to(folder).as_posix()}", path.read_bytes())


def get(address):
    store, key = store_of(address)
    with store.open_input_stream(key, compression=None) as stream:
        return stream.read()


def names_in(address):
    store, key = store_of(address)
    found = store.get_file_info(fs.FileSelector(key, recursive=True, allow_not_found=True))
    return sorted(one.path.removeprefix(f"{key}/") for one in found if one.is_file)


@contextmanager
def relay(url, *, most_down=None, most_up=None, answer=lambda request: None):
    """Yield `url` with the port of a relay to it.

    It drops a connection after so many bytes down or up. If `answer` gives bytes for what a client sent,
    those are sent in place of the server's.
    """
    target = urlsplit(url)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            with suppress(OSError), socket.create_connection((target.hostname, target.port)) as server:
                left = {client: most_up or 2**60, server: most_down or 2**60}
                while not stopping.is_set():
                    for source in select.select([client, server], [], [], 0.05)[0]:
                        if not left[source] or not (sent := source.recv(min(left[source], 2**16))):
                            return
                        if source is client and (own := answer(sent)):
                            client.sendall(own)
                            return
                        left[source] -= len(sent)
                        (server if source is client else client).sendall(sent)

    stopping = threading.Event()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05]).start()
        try:
            yield url.replace(f":{target.port}", f":{listener.server_address[1]}")
        finally:
            stopping.set()
            listener.shutdown()
