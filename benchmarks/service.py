"""The service under a steady load on loopback, with its model replaced midway. For Linux.

python benchmarks/service.py MODEL [--rate 1000] [--seconds 60] [--swap-at 20] [--lookalike]
python benchmarks/service.py MODEL --rate 500 --events 2000 [--batch 20]

Half of the requests name a user and no more. The others are, in equal parts, a newcomer with friends and
attributes, a visitor with fresh events, a user with items to choose among, and a user with items to exclude.

With `--events`, the service has a journal beside the model, and is also sent so many events a second,
`--batch` to a request. They come from `--visitors` users, a tenth of them new, whom the other requests name
too. Afterwards the journal must hold exactly the events that were acknowledged.

Requests leave at random times that are fixed beforehand, whether or not earlier ones have been answered, and
each is timed from when it was due. The file is only marked as changed, upon which the service loads the whole
model again, as it would a new one. Exits with 1 if an aim is missed.
"""

import argparse
import asyncio
import gc
import json
import os
import re
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import uvloop
from measures import serving

import likeminded as lm
from likeminded.data.journal import Journal

AIM_MS = 50
PATIENCE_SECONDS = 120
CONNECTIONS = 200  # As in a back end's pool. Waiting for one counts in a request's time.


class Client:
    """Bare HTTP/1.1 on kept connections, since a full client would take much of a core from the service."""

    def __init__(self, port):
        self.port, self.idle, self.pool = port, [], asyncio.Semaphore(CONNECTIONS)

    async def post(self, path, body):
        """The generation of the model that answered, or 0 for any failure."""
        async with self.pool:
            return await self.post_now(path, body)

    async def post_now(self, path, body):
        while self.idle and self.idle[-1][2] < time.monotonic() - 2:  # The service closes these after 5 s.
            self.idle.pop()[1].close()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        try:
            reader, writer, *_ = (
                self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
            )
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            async with asyncio.timeout(PATIENCE_SECONDS):
                found = await reader.readuntil(b"\r\n\r\n")
                reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", found)[1]))
        except (OSError, EOFError):
            return 0
        self.idle.append((reader, writer, time.monotonic()))
        answered = found.startswith(b"HTTP/1.1 200") and reply.startswith((b'{"results":[{', b'{"stored"'))
        return int(re.search(rb"x-model-generation: (\d+)", found)[1]) if answered else 0


def memory(pid):
    """Megabytes of the process's own memory."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) // 1000


def cpu_seconds(pid):
    """Of all the process's threads, and of its first alone, which speaks HTTP."""
    files = Path(f"/proc/{pid}/stat"), Path(f"/proc/{pid}/task/{pid}/stat")
    ticks = [sum(map(int, file.read_text().rpartition(")")[2].split()[11:13])) for file in files]
    return np.array(ticks) / os.sysconf("SC_CLK_TCK")


def visitors(model, count):
    """The ids of those who are on the site."""
    known = model.users["user_id"].sample(count - count // 10, with_replacement=True, seed=0)
    return np.array([*known, *(f"visitor-{number}" for number in range(count // 10))], object)


def event_requests(model, users, count, batch):
    """Bodies for /events. Each event has an id of its own, as a client that retries would give it."""
    random, items = np.random.default_rng(1), model.items["item_id"].to_numpy()
    rows = zip(random.choice(users, count * batch), random.choice(items, count * batch), strict=True)
    events = [{"user_id": user, "item_id": item, "event_id": str(uuid.uuid4())} for user, item in rows]
    return [json.dumps({"events": events[start : start + batch]}) for start in range(0, len(events), batch)]


def requests(model, count, own_share, asked=None):
    """The requests' bodies. `own_share` of them have a person or a list of items."""
    random, now = np.random.default_rng(0), datetime.now(UTC)
    users, items = model.users["user_id"].to_numpy(), model.items["item_id"].to_numpy()

    def some(ids, count):
        return ids[random.integers(len(ids), size=count)].tolist()

    def newcomer():
        attributes = {
            name: str(random.choice(categories)) if categories else int(random.integers(18, 70))
            for name, categories in known_attributes
        }
        return {"person": {"friends": some(users, 10), **attributes}}

    def visitor():
        times = (now + timedelta(seconds=seconds) for seconds in np.cumsum(random.uniform(1, 100, 5)))
        events = zip(some(items, 5), times, strict=True)
        return {"person": {"events": [{"item_id": item, "time": at.isoformat()} for item, at in events]}}

    def user(**lists):
        return {"user_id": some(users if asked is None else asked, 1)[0]} | {
            name: some(items, size) for name, size in lists.items()
        }

    known_attributes = [(name, values and values[:100]) for name, values in model.attributes.rows()]
    kinds = [user, newcomer, visitor, lambda: user(only=100), lambda: user(exclude=20)]
    chosen = random.choice(len(kinds), count, p=[1 - own_share, *[own_share / 4] * 4])
    return [json.dumps(kinds[kind]() | {"k": 10}) for kind in chosen], some(users, 1000)


async def load(client, pid, bodies, seeds, due, options):
    start, outcomes, sizes, used, audiences = time.monotonic(), np.zeros((len(due), 2)), [], [], []

    async def until(second):
        await asyncio.sleep(max(0, start + second - time.monotonic()))

    async def ask(at):
        generation = await client.post(*bodies[at])
        outcomes[at] = generation, 1000 * (time.monotonic() - start - due[at])

    async def swap():
        if options.swap_at >= options.seconds:
            return
        await until(options.swap_at)
        # This moves only the file's change time, and spares the disk a second file of gigabytes.
        options.model.chmod(options.model.stat().st_mode)

    async def measure():
        for second in range(1, options.seconds + 1):
            await until(second)
            sizes.append(memory(pid))
            used.append(cpu_seconds(pid))

    async def find_audiences():
        body = json.dumps({"seeds": seeds, "k": 10_000})
        while options.lookalike and time.monotonic() < start + options.seconds:
            audiences.append(await client.post("/lookalike", body))

    async with asyncio.TaskGroup() as tasks:
        for side in swap, measure, find_audiences:
            tasks.create_task(side())
        for at, second in enumerate(due):
            if start + second > time.monotonic():
                await until(second)
            tasks.create_task(ask(at))
    return *outcomes.T, np.array(sizes), used, audiences


def percentiles(times):
    return {f"p{at}": round(np.percentile(times, at), 1) for at in (50, 90, 99, 99.9, 100) if len(times)}


def event_figures(journal, generations, times, due, options):
    if not options.events:
        return {}
    with Journal.open(journal) as opened:
        held = opened.since(0).events.height
    acknowledged = int(np.count_nonzero(generations)) * options.batch
    return {
        "events acknowledged a second": round(
            acknowledged / max((due + times / 1000).max(), options.seconds)
        ),
        "events acknowledged and not held, or the reverse": abs(acknowledged - held),
        "ms for events": percentiles(times),
        "bytes an event": journal.stat().st_size // max(held, 1),
    }


def main(options):
    model, count = lm.load(options.model), options.rate * options.seconds
    asked = visitors(model, options.visitors) if options.events else None
    lists, seeds = requests(model, count, options.own_share, asked)
    bodies = [("/recommend", body) for body in lists]
    if options.events:
        writes = options.events * options.seconds // options.batch
        bodies += [("/events", body) for body in event_requests(model, asked, writes, options.batch)]
    del model
    random = np.random.default_rng(0)
    order, due = random.permutation(len(bodies)), np.sort(random.uniform(0, options.seconds, len(bodies)))
    bodies, is_write = [bodies[at] for at in order], order >= count
    gc.collect()
    gc.disable()  # A pause here would count against the service.
    launch = time.monotonic()
    with tempfile.TemporaryDirectory(dir=options.model.parent) as folder:
        journal = Path(folder, "journal")
        with serving(options.model, *(["--journal", journal] if options.events else [])) as (server, port):
            ready = time.monotonic() - launch
            work = load(Client(port), server.pid, bodies, seeds, due, options)
            generations, times, sizes, used, audiences = uvloop.run(work)
        written = event_figures(journal, generations[is_write], times[is_write], due[is_write], options)
    swapped = due[generations > 1].min(initial=np.inf)
    swapping = (due >= options.swap_at) & (due <= swapped + 3)  # The old model is freed just afterwards.
    errors, settled = (
        int((generations == 0).sum()) + audiences.count(0),
        min(options.swap_at, options.seconds) - 2,
    )
    cpu = 1e6 * (used[settled] - used[0]) / np.count_nonzero((due >= 1) & (due < settled + 1))
    figures = {
        "seconds to start": round(ready, 1),
        "requests": len(bodies),
        "errors": errors,
        "ms": percentiles(times[~is_write]),
        "ms during the swap": percentiles(times[swapping & ~is_write]),
        "ms otherwise": percentiles(times[~swapping & ~is_write]),
        "CPU microseconds a request before the swap: in all, in HTTP": cpu.round().tolist(),
        "seconds to swap": round(swapped - options.swap_at, 1) if swapped < np.inf else None,
        "own MB: before the swap, peak, end": [int(sizes[settled]), int(sizes.max()), int(sizes[-1])],
        "audiences": len(audiences),
        **written,
    }
    print(json.dumps(figures, indent=1))
    kept_old_model = sizes[-1] > 1.5 * sizes[settled]
    errors += written.get("events acknowledged and not held, or the reverse", 0)
    sys.exit(
        bool(
            errors
            or (swapped == np.inf and options.swap_at < options.seconds)
            or kept_old_model
            or figures["ms"]["p99"] >= AIM_MS
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--rate", type=int, default=1000, help="requests a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--swap-at", type=int, default=20, metavar="SECOND", help="after the end for none")
    parser.add_argument("--own-share", type=float, default=0.5, help="of requests with a person or a list")
    parser.add_argument("--lookalike", action="store_true", help="also ask for one audience after another")
    parser.add_argument("--events", type=int, default=0, help="events a second, beside the other requests")
    parser.add_argument("--batch", type=int, default=20, help="events in a request")
    parser.add_argument("--visitors", type=int, default=10_000, help="how many users send events")
    main(parser.parse_args())
