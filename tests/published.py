"""Tiny invented data sets in the layouts of the public ones, and a server for them on loopback."""

import io
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

from likeminded.data.public import PUBLIC_SETS

NOON = datetime(2001, 2, 3, 12, tzinfo=UTC)
_FLAGS = "|".join("0001000000000000001")

FILES = {
    "hetrec2011-lastfm-2k": {
        "user_artists.dat": b"userID\tartistID\tweight\r\n1\t7\t30\r\n2\t8\t5\r\n",
        "artists.dat": 'id\tname\turl\tpictureURL\n7\t"Odd" Åse\tx\t\n8\t=Ядро\ty\tz\n'.encode(),
        "tags.dat": "tagID\ttagValue\r\n1\tmúsica\r\n2\tmine\r\n".encode("latin-1"),
        "user_taggedartists.dat": b"userID\tartistID\ttagID\tday\tmonth\tyear\r\n"
        + b"".join(b"%d\t%d\t%d\t1\t2\t2003\r\n" % row for row in [(1, 7, 1), (2, 7, 1), *[(1, 8, 2)] * 2]),
        "user_friends.dat": b"userID\tfriendID\r\n1\t2\r\n2\t1\r\n",
    },
    "ml-100k": {
        "u.data": b"1\t7\t4\t981201600\n2\t8\t1\t981201600\n",
        "u.item": f"7|Été, Un (1990)|01-Jan-1990||x|{_FLAGS}\n8|unknown||||1{'|0' * 18}\n".encode("latin-1"),
        "u.user": b"1|30|F|poet|01234\n2|41|M|none|K1A2B\n",
    },
    "ml-1m": {
        "ratings.dat": b"1::7::4::981201600\n2::8::1::981201600\n",
        "movies.dat": "7::Été: Un (1990)::Comedy|Sci-Fi\n8::Two (1991)::War\n".encode("latin-1"),
        "users.dat": b"1::F::1::10::01234\n2::M::56::20::98765-4321\n",
    },
    "ml-latest-small": {
        "ratings.csv": b"userId,movieId,rating,timestamp\r\n1,7,4.5,981201600\r\n2,8,1.0,981201600\r\n",
        "movies.csv": 'movieId,title,genres\n7,"Été, Un",Comedy|War\n8,Two,(no genres listed)\n'.encode(),
        "tags.csv": b"userId,movieId,tag,timestamp\r\n1,7,Slow,1\r\n2,7,slow,1\r\n1,7,war,1\r\n2,7,war,1\r\n"
        b"1,8,mine,1\r\n",
    },
    "filmtrust": {"ratings.txt": b"1 7 3.5\r\n2 8 1\n1 7 2.5\n", "trust.txt": b"2 1 1\r\n"},
}

TABLES = {
    "hetrec2011-lastfm-2k": {
        "events": [("1", "7", 30), ("2", "8", 5)],
        "item_tags": [("7", "música")],
        "items": [("7", '"Odd" Åse'), ("8", "=Ядро")],
        "friends": [("1", "2")],
    },
    "ml-100k": {
        "events": [("1", "7", NOON, 1, 4), ("2", "8", NOON, 1, 1)],
        "item_tags": [("7", "Animation"), ("7", "Western")],
        "items": [("7", "Été, Un (1990)"), ("8", "unknown")],
        "users": [("1", 30, "f", "zone-0", "poet"), ("2", 41, "m", "zone-k", "none")],
    },
    "ml-1m": {
        "events": [("1", "7", NOON, 1, 4), ("2", "8", NOON, 1, 1)],
        "item_tags": [("7", "Comedy"), ("7", "Sci-Fi"), ("8", "War")],
        "items": [("7", "Été: Un (1990)"), ("8", "Two (1991)")],
        "users": [("1", 1, "f", "zone-0", "k-12 student"), ("2", 56, "m", "zone-9", "writer")],
    },
    "ml-latest-small": {
        "events": [("1", "7", NOON, 1, 4.5), ("2", "8", NOON, 1, 1)],
        "item_tags": [("7", "comedy"), ("7", "slow"), ("7", "war")],
        "items": [("7", "Été, Un"), ("8", "Two")],
    },
    "filmtrust": {"events": [("1", "7", 2, 3), ("2", "8", 1, 1)], "follows": [("2", "1")]},
}


def rows_of(data):
    return {name: table.rows() for name, table in data.tables.items()}


def unpacked(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def zipped(files, within="", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(within + name, content)
    return stream.getvalue()


@contextmanager
def publisher(monkeypatch, body, status=200, **headers):
    """Every set is published at a server that gives this answer. Yields the paths that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(status)
            for name, value in ({"content_length": len(body)} | headers).items():
                if value is not None:
                    self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, public in PUBLIC_SETS.items():
            url = f"http://127.0.0.1:{server.server_port}/{name}.zip"
            monkeypatch.setitem(PUBLIC_SETS, name, replace(public, url=url))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield asked
        finally:
            server.shutdown()
