"""The two kinds of case in sweep.py, and how each is put through Python, the command, HTTP, Spark and ALS.

Only the public API is used, so that the same code times any checkout.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection

import numpy as np
import polars as pl
from measures import serving, timed
from sweep_inputs import all_users

import likeminded as lm

WAYS = ["als", "python", "command", "http", "spark"]
ON_SPARK = "recommend", "similar", "similar-items", "users-for", "vectors"
WITHOUT_THREADS = "check", "profile", "reduce", "explain", "ratings influencers", "ratings controversial"
CONNECTIONS = 8
ROWS_PER_REQUEST = 5000
ALS_FACTORS = 64


@dataclass(frozen=True)
class Job:
    """Work on a whole input. Braces in `command` name parts of the `Input`.

    `python` takes the `Input`, and `spark` a session too. Each does what is not timed, and returns what is.
    """

    command: str
    python: Callable | None = None
    spark: Callable | None = None
    als: bool = False

    of_everyone = False

    @property
    def ways(self):
        return ["command", *(way for way in ("als", "python", "spark") if getattr(self, way))]

    @property
    def is_fit(self):
        return "-o {model}" in self.command

    @property
    def needs_model(self):
        return "{model}" in self.command and not self.is_fit

    def words(self, on):
        return command_line(on, *(word.replace("{", "{0.").format(on) for word in self.command.split()))

    def count(self, on, by_command=False):
        return None

    def file_size(self, on):
        return {"GB of file": on.model.stat().st_size / 1e9} if self.is_fit else {}


class Literal(str):
    """An option that is text, and names no list."""


class Question:
    """A question to a model. Each option that is plain text names one of the input's lists.

    Args:
        command: Its command, whose last word also names the method and the route.
        singly: Ask about one row of the list a call. The command is asked about the first alone.
        als: Whether ALS answers it too.
        notes: A function of the model and the arguments, for further figures.
        beside_plain: Also give its time in Python over that of the same lists without any option.
    """

    needs_model = True

    def __init__(self, command, *, singly=False, als=False, notes=None, beside_plain=False, **options):
        self.beside_plain = beside_plain
        self.command, self.singly, self.notes, self.options = command.split(), singly, notes, options
        self.route, self.method = self.command[-1], self.command[-1].replace("-", "_")
        self.subject = next((name for name in ("users", "items", "pairs") if name in options), None)
        self.of_everyone = options.get("users") == "everyone"
        on_spark = command in ON_SPARK and not singly and "people" not in options[self.subject]
        self.ways = ["python", "command", "http", *["spark"] * on_spark, *["als"] * als]

    def arguments(self, on):
        return {name: on.rows(one) if type(one) is str else one for name, one in self.options.items()}

    def count(self, on, by_command=False):
        if self.singly and by_command:
            return 1
        return self.subject and on.rows(self.options[self.subject]).height

    def file_size(self, on):
        return {}

    def words(self, on):
        words = [*self.command, on.model, "-o", f"{on.out}.parquet"]
        for name, value in self.arguments(on).items():
            if not isinstance(value, pl.DataFrame):
                flag = "-k" if name == "k" else f"--{name.replace('_', '-')}"
                words += [flag] if value is True else [flag, value]
            elif self.route == "vectors":
                words += [f"--{name}"]
            elif self.singly and name == self.subject:
                for column, cell in value.row(0, named=True).items():
                    words += [f"--{column.removesuffix('_id')}", cell]
            elif "person" in value:
                (path := on.folder / "people.jsonl").write_text("\n".join(value["person"]))
                words += ["--person", path]
            else:
                value.write_parquet(path := on.folder / f"{name}.given.parquet")
                words += [f"--{name}", path]
        return command_line(on, *words)

    def calls(self, model, arguments):
        """The calls of the model. People are made within them, since a caller must make them too."""
        ask, options = getattr(model, self.method), dict(arguments)
        if self.subject is None:
            return [partial(ask, **options)]
        rows = options.pop(self.subject)
        if "person" in rows:
            people = [json.loads(text) for text in rows["person"]]
            groups = [[one] for one in people] if self.singly else [people]
            return [lambda some=some: ask([lm.Person(**one) for one in some], **options) for some in groups]
        if not self.singly:
            return [partial(ask, rows, **options) if self.subject == "pairs" else partial(ask, **arguments)]
        if "events" in options:
            own = dict(options["events"].group_by("user_id").agg("item_id").rows())
            return [partial(ask, user, **options | {"events": own[user]}) for user in rows.to_series()]
        others = [column.removesuffix("_id") for column in rows.columns[1:]]
        return [
            partial(ask, user, **dict(zip(others, rest, strict=True)), **options)
            for user, *rest in rows.rows()
        ]

    def bodies(self, arguments):
        """The bodies of the requests that ask the same."""
        options = dict(arguments)
        rows = options.pop(self.subject, None)
        if rows is None:
            parts = [{}]
        elif "person" in rows:
            parts = [{"person": json.loads(text)} for text in rows["person"]]
        elif self.singly:
            parts = rows.to_dicts()
        else:
            slices = rows.iter_slices(ROWS_PER_REQUEST // options.get("k", 10))
            by_id = self.subject != "pairs"
            parts = [
                {f"{one.columns[0]}s": one.to_series().to_list()} if by_id else {"pairs": one.to_dicts()}
                for one in slices
            ]
        return [
            json.dumps(part | {name: _field(name, one, part) for name, one in options.items()})
            for part in parts
        ]


def _field(name, value, body):
    """An option as JSON. Lists for each user are cut down to those of the body."""
    if name == "max_per":
        column, most = value.split("=")
        return {column: int(most)}
    if name == "events":
        own = value.filter(pl.col("user_id").is_in(body.get("user_ids") or [body["user_id"]]))
        return own.to_dicts() if "user_ids" in body else own["item_id"].to_list()
    if not isinstance(value, pl.DataFrame):
        return value
    if value.width == 1:
        return value.to_series().to_list()
    return dict(value.filter(pl.col("user_id").is_in(body["user_ids"])).group_by("user_id").all().rows())


def command_line(on, *words):
    """The arguments of Python for a command, after the last one's results are cleared away."""
    clear_results(on)
    threads = [] if " ".join(map(str, words)).startswith(WITHOUT_THREADS) else ["--threads", on.threads]
    return ["-m", "likeminded", *words, *threads]


def clear_results(on):
    for path in on.folder.glob(f"{on.out.name}*"):  # A write over a model would first apply its erasures.
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def repeated(work, options, seconds_of):
    """The results of as many runs as the options allow."""
    results = [work()]
    while len(results) < options.runs and sum(map(seconds_of, results)) < options.seconds:
        results.append(work())
    return results


def in_this_process(case, way, on, options):
    """The figures of one row, for any way but the command."""
    with ExitStack() as stack:
        notes = {}
        prepare = {"als": in_als, "python": in_python, "http": over_http, "spark": on_spark}[way]
        calls = prepare(case, on, stack, notes)
        times = min(repeated(lambda: [timed(call)[0] for call in calls()], options, sum), key=sum)
    if len(times) > 1:
        notes |= {f"ms at p{at}": 1000 * np.percentile(times, at) for at in (50, 99)}
    notes |= case.file_size(on) if way == "python" else {}
    return {"seconds": sum(times), "count": case.count(on), "notes": notes}


# Each way returns a function that gives the calls to time in one run.


def in_python(case, on, stack, notes):
    if isinstance(case, Question):
        model, arguments = on.load(), case.arguments(on)
        case.calls(model, {name: _head(one) for name, one in arguments.items()})[0]()
        notes |= case.notes(model, **arguments) if case.notes else {}
        notes |= over_plain(case, model, arguments) if case.beside_plain else {}
        return lambda: case.calls(model, arguments)
    if not case.is_fit:
        return lambda: [case.python(on)]
    fitted = []
    stack.callback(lambda: fitted and fitted[0].save(on.model))

    def calls():
        fitted.clear()
        fit = case.python(on)
        return [lambda: fitted.append(fit())]

    return calls


def over_plain(case, model, arguments):
    """The two are timed in turns, since a busy machine would otherwise blur a difference of a tenth."""
    both = [case.calls(model, given) for given in (arguments, {case.subject: arguments[case.subject]})]
    times = [[sum(timed(call)[0] for call in calls) for calls in both] for _ in range(9)]
    return {"times a plain list": np.divide(*np.min(times, axis=0))}


def _head(value):
    """Enough of an argument to warm a model up."""
    return value.head(200) if isinstance(value, pl.DataFrame) else value


def over_http(case, on, stack, notes):
    _, port = stack.enter_context(serving(on.model, "--threads", on.threads))
    pool, bodies = stack.enter_context(ThreadPoolExecutor(CONNECTIONS)), case.bodies(case.arguments(on))

    def post(connection, body):
        connection.request("POST", f"/{case.route}", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if (reply := response.read()) and response.status != 200:
            sys.exit(reply.decode())

    def post_all(some):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for body in some:
                post(connection, body)

    if case.singly:
        connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", port)))
        return lambda: [partial(post, connection, body) for body in bodies]
    shares = [bodies[first::CONNECTIONS] for first in range(CONNECTIONS)]
    return lambda: [lambda: list(pool.map(post_all, shares))]


def on_spark(case, on, stack, notes):
    from pyspark.sql import SparkSession

    import likeminded.spark as lms

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    quiet = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false", "spark.ui.enabled": "false"}
    spark = stack.enter_context(
        SparkSession.builder.master(f"local[{on.threads}]").config(map=quiet).getOrCreate()
    )
    if isinstance(case, Job):
        return lambda: [case.spark(on, spark)]
    arguments = {
        name: spark.createDataFrame(one.to_arrow()) if isinstance(one, pl.DataFrame) else one
        for name, one in case.arguments(on).items()
    }
    ask = partial(getattr(lms, case.method), on.model, **arguments)
    return lambda: [lambda: ask().write.format("noop").mode("overwrite").save()]


def in_als(case, on, stack, notes):
    """ALS has a row for every user. One iteration of fitting is enough for its answers to be timed."""
    import scipy.sparse as sp
    from peers import BATCH, fit_als
    from threadpoolctl import threadpool_limits

    users, pairs = (
        all_users(on.dataset.tables),
        on.dataset.tables["events"].select("user_id", "item_id").unique(),
    )
    cells = users.search_sorted(pairs["user_id"]).to_numpy(), pairs["item_id"].rank("dense").to_numpy() - 1
    seen = sp.csr_matrix((np.ones(pairs.height, np.float32), cells), (len(users), cells[1].max() + 1))
    if isinstance(case, Job):
        return lambda: [partial(fit_als, seen, on.threads, ALS_FACTORS)]
    recommend = fit_als(seen, on.threads, ALS_FACTORS, iterations=1)
    rows = users.search_sorted(case.arguments(on)["users"].to_series()).to_numpy().astype(np.int32)
    groups = rows.tolist() if case.singly else np.split(rows, range(BATCH, len(rows), BATCH))

    def answer(some):
        for group in some:
            recommend(group, seen[group], 10)

    def trial(threads):
        with threadpool_limits(threads, "blas"):
            return min(timed(answer, groups[: 50 if case.singly else 2])[0] for _ in range(3))

    # Its own threads and those of BLAS may get in each other's way, so it is given the better choice.
    stack.enter_context(threadpool_limits(min({1, on.threads}, key=trial), "blas"))
    return lambda: [partial(answer, [one]) for one in groups] if case.singly else [partial(answer, groups)]


def reduce(on, spark):
    import likeminded.spark as lms

    clear_results(on)
    return partial(lms.reduce, spark, on.data, on.out)


def share_found(model, users, k, exact):
    """How many of the exact neighbours the usual search finds, for users whose similarity is predicted."""
    predicted = users.join(model.users.filter(pl.col("basis") != "recent"), "user_id")
    if predicted.is_empty():
        return {}
    found, best = (model.similar(predicted, k, exact=exact) for exact in (False, True))
    least = best.group_by("user_id").agg(least=pl.min("similarity"))
    hits = found.join(least, "user_id").filter(pl.col("similarity") >= pl.col("least"))
    return {"share that the usual search finds": hits.height / best.height}
