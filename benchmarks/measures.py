"""What several benchmarks share."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import polars as pl

PAIR = ["user_id", "item_id"]


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


@contextmanager
def serving(model, *options):
    """Within the block, the service runs on a free port of loopback. Gives its process and that port."""
    command = [sys.executable, "-m", "likeminded", "serve", model, "--port", 0, *options]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                if found := re.search(r"Serving on .*:(\d+)", line):
                    break
                print(line, end="", file=sys.stderr)
            else:
                sys.exit("The service did not start")
            yield server, int(found[1])
        finally:
            server.terminate()
            print(server.stderr.read(), end="", file=sys.stderr)


def recall_and_ndcg(lists, truth, k):
    """Means over all users of `truth`, whose pairs are distinct. `lists` has ranks from 1 to k."""
    gains, users = 1 / np.log2(np.arange(2, k + 2)), truth["user_id"].n_unique()
    hits = lists.join(truth, on=PAIR).join(truth.group_by("user_id").agg(wanted=pl.len()), on="user_id")
    ranks, wanted = hits["rank"].to_numpy(), hits["wanted"].to_numpy()
    ideal = np.cumsum(gains)[np.minimum(wanted, k) - 1]
    return np.sum(1 / wanted) / users, np.sum(gains[ranks - 1] / ideal) / users
