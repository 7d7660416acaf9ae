"""Single answers, and how many of the exact neighbours a search finds: a part of scale.py.

python benchmarks/answers.py MODEL USER_ID
"""

import json
import subprocess
import sys
import time

import numpy as np
import polars as pl

import likeminded as lm


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def main(path, user):
    command = [sys.executable, "-m", "likeminded", "recommend", path, "--user", user]
    firsts = [seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(4)]
    figures, model = {"seconds from launch to first answer": np.median(firsts[1:])}, lm.load(path)
    users = model.users.sample(500, seed=0, shuffle=True)
    for question in model.recommend, model.similar:
        question(users[:100])
        times = [1000 * seconds(question, one) for one in users["user_id"]]
        figures |= {f"{question.__name__} ms, p{at}": np.percentile(times, at) for at in (50, 99)}
    predicted = users.filter(pl.col("basis") != "recent")
    found, exact = (model.similar(predicted, 15, exact=exact) for exact in (False, True))
    least = exact.select(pl.min("similarity").over("user_id")).to_series()
    print(json.dumps(figures | {"share of the exact top 15": (found["similarity"] >= least).mean()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
