"""Section 5: the models, profiles and kinds of feature that predict similarity."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from likeminded.core.arrays import Array, Float32, Float64, Int32
from likeminded.core.errors import whole_number
from likeminded.core.metrics import aucs
from likeminded.core.products import paired_dots
from likeminded.core.trees import Examples, boost, no_trees
from likeminded.data.evidence import Evidence
from likeminded.data.fold import inactive_fold
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.features import FeatureSet, PairFeatures
from likeminded.similarity.hybrid import (
    REGRESSION,
    Hybrid,
    HybridScorer,
    Task,
    TrainingSet,
    ValidationSplit,
    encode,
    fit_encoder,
    fit_hybrid,
    fit_line,
    no_encoder,
)
from likeminded.similarity.profiles import Profiler
from likeminded.similarity.scorer import above_mean
from likeminded.similarity.training import fold_count, fold_of_users, trusted, with_noise
from likeminded.studies import statistics
from likeminded.studies.cohort import Cohort
from likeminded.studies.statistics import Comparison, Figure, Row, Sample, quotient

# SECTION: How large the experiments of sections 5 and 6 are.


TEST_SHARE = 0.3


@dataclass(frozen=True)
class Protocol:
    pairs: int  # For training and test together.
    folds: int  # Of the cross-validation that chooses settings. One holds out a fifth.
    targets: int
    candidates: int

    @classmethod
    def of(cls, full: bool, **given: int | None) -> "Protocol":
        """The paper's sizes or the quick ones, but for those that are given."""
        sizes = dict(vars(PAPER if full else QUICK))
        for name, size in given.items():
            if size is not None:
                sizes[name] = whole_number(name, size, getattr(_LEAST, name), getattr(_MOST, name))
        return cls(**sizes)


PAPER = Protocol(1_000_000, 10, 2000, 5000)
QUICK = Protocol(100_000, 1, 2000, 5000)
_LEAST = Protocol(1000, 1, 10, 10)
_MOST = Protocol(5_000_000, 20, 20_000, 1_000_000)


# SECTION: Cost-complexity pruning at many strengths from one grown tree, which scikit-learn would grow for each.


def pruned_values(model: DecisionTreeRegressor, alphas: Array) -> Float64:
    """(nodes, alphas): what a row that ends in each node is given, once the tree is pruned by `ccp_alpha`."""
    tree = model.tree_
    left, right, depths = tree.children_left, tree.children_right, tree.compute_node_depths()
    levels = [np.flatnonzero((depths == depth) & (left >= 0)) for depth in np.unique(depths)]
    sizes = tree.weighted_n_node_samples
    costs = (tree.impurity * sizes / sizes[0])[:, None] + alphas
    cut = np.zeros(costs.shape, bool)
    for splits in reversed(levels):
        below = costs[left[splits]] + costs[right[splits]]
        cut[splits] = costs[splits] <= below
        costs[splits] = np.minimum(costs[splits], below)
    values = np.tile(tree.value[:, 0], len(alphas))
    for splits in levels:
        for children in left[splits], right[splits]:
            values[children] = np.where(cut[splits], values[splits], values[children])
            cut[children] |= cut[splits]
    return values


# SECTION: The models that section 5 compares with the hybrid one. Each learns a lesson, and scores other pairs.
#
# On labels of 0 and 1, a regression tree makes the splits of a classification tree and gives its
# probabilities, so the same trees serve both tasks.


_SMALLEST_LEAF = 20
_DEEPEST = 20
_PRUNINGS = 0.1 / 2.0 ** np.arange(17)
"""As shares of the labels' variance, strongest first."""

_FOREST_LEAVES = (1000, 100, 10)
_FOREST_TREES, _TRIAL_TREES = 100, 15
_FOREST = {
    "boosting": "rf",
    "bagging_freq": 1,
    "bagging_fraction": 0.5,
    "feature_fraction_bynode": 0.4,
    "num_leaves": 512,
    "num_threads": 1,
}
"""LightGBM's forest. scikit-learn's resets the warning filters, which all threads share, for each tree."""


def plain_linear(task: Task, training_set: TrainingSet, values: Float32) -> Array:
    """Least squares, or logistic regression with no penalty."""
    forest, examples = no_trees(training_set.category_counts), training_set.examples
    known, asked = (encode(forest, training_set.scaling, rows) for rows in (examples.values, values))
    if task is REGRESSION:
        return np.asarray(LinearRegression().fit(known, examples.labels).predict(asked))
    return np.asarray(LogisticRegression(C=np.inf).fit(known, examples.labels).decision_function(asked))


def pruned_tree(training_set: TrainingSet, values: Float32, seed: int) -> Array:
    alphas = _PRUNINGS * training_set.examples.labels.var()

    def scores(examples: Examples, asked: Float32) -> Array:
        order = _ordering(examples, training_set.category_counts)
        tree = DecisionTreeRegressor(min_samples_leaf=_SMALLEST_LEAF, max_depth=_DEEPEST, random_state=seed)
        tree.fit(order(examples.values), examples.labels)
        return np.asarray(pruned_values(tree, alphas)[tree.apply(order(asked))])

    return np.asarray(scores(training_set.examples, values)[:, _least_error(training_set, scores)])


def random_forest(training_set: TrainingSet, values: Float32, seed: int) -> Array:
    def scores(examples: Examples, asked: Float32, leaf: int, trees: int) -> Array:
        settings = {**_FOREST, "min_data_in_leaf": leaf, "num_iterations": trees, "seed": seed}
        return np.asarray(
            boost(examples, training_set.category_counts, settings).predict(asked, num_threads=1)
        )

    def trial(examples: Examples, asked: Float32) -> Array:
        return np.column_stack([scores(examples, asked, leaf, _TRIAL_TREES) for leaf in _FOREST_LEAVES])

    return scores(
        training_set.examples, values, _FOREST_LEAVES[_least_error(training_set, trial)], _FOREST_TREES
    )


def _least_error(training_set: TrainingSet, scores: Callable[[Examples, Float32], Array]) -> int:
    """Which column of `scores`, one for each setting, has the least squared error over the folds."""
    errors = [
        np.square(scores(tuning, held_out.values) - held_out.labels[:, None]).sum(axis=0)
        for tuning, held_out in training_set.trials()
    ]
    return int(np.argmin(np.sum(errors, axis=0)))


def _ordering(examples: Examples, category_counts: Int32) -> Callable[[Float32], Float32]:
    """Each category as its mean label, the order in which a split on numbers can part them best."""
    means, overall = {}, examples.labels.mean()
    for column in np.flatnonzero(category_counts):
        codes, count = _codes(examples.values[:, column]), category_counts[column] + 1
        sums, sizes = np.bincount(codes, examples.labels, count), np.bincount(codes, minlength=count)
        means[column] = (sums + overall) / (sizes + 1)

    def order(values: Float32) -> Float32:
        values = values.copy()
        for column, mean in means.items():
            values[:, column] = mean[_codes(values[:, column])]
        return values

    return order


def _codes(categories: Float32) -> Array:
    return np.nan_to_num(categories + 1).astype(int)


# SECTION: Section 5's pairs, split into those to learn from and those to be tested on: by pair, or by user.


_MOST_WORLDS = 5
_PARTS_OF_A_HOLD_OUT = 5


@dataclass(frozen=True)
class Split:
    """Pairs of a target and another user. A pair's features never see its target's recent events."""

    name: str
    cohort: Cohort
    hidden: Array  # The users whose recent events training never sees.
    evidence: Evidence  # Without those events.
    known: UserMatrices
    worlds: Array  # For each user, the copy of the data that hides them as a target. -1 is `known` itself.
    training: Sample
    test: Sample
    folds: tuple[ValidationSplit, ...]

    @classmethod
    def by_pair(cls, cohort: Cohort, protocol: Protocol, rng: np.random.Generator) -> Self:
        """As published: the same users are in training and test."""
        worlds, world = rng.permutation(len(cohort)) % _world_count(cohort), cohort.world
        pairs = _between_worlds(cohort, worlds, protocol.pairs, rng)
        tested = rng.permutation(len(pairs)) < TEST_SHARE * len(pairs)
        parts = rng.permutation(np.count_nonzero(~tested)) % _parts(protocol)
        folds = tuple(ValidationSplit(parts != part, parts == part) for part in range(protocol.folds))
        samples = pairs.where(~tested), pairs.where(tested)
        return cls("pair", cohort, np.empty(0, int), world.evidence, world.all_users, worlds, *samples, folds)

    @classmethod
    def by_user(cls, cohort: Cohort, protocol: Protocol, rng: np.random.Generator) -> Self:
        """As a model is used: it is tested on targets whose window it knows nothing of."""
        world, hidden = cohort.world, statistics.some(len(cohort), round(TEST_SHARE * len(cohort)), rng)
        others, worlds = np.setdiff1d(np.arange(len(cohort)), hidden), np.full(len(cohort), -1)
        worlds[others] = rng.permutation(len(others)) % _world_count(cohort)
        training = _between_worlds(cohort, worlds, round((1 - TEST_SHARE) * protocol.pairs), rng)
        first, second = np.divmod(
            statistics.some(len(hidden) * len(others), round(TEST_SHARE * protocol.pairs), rng), len(others)
        )
        test = Sample.of(cohort.groups, hidden[first], others[second])
        judges = np.array_split(rng.permutation(others), _parts(protocol))[: protocol.folds]
        folds = tuple(fold_of_users(training.first, training.second, users) for users in judges)
        events = (
            inactive_fold(world.evidence, world.periods, cohort.batch.user_rows[hidden])
            .training_evidence()
            .events
        )
        evidence, known = (
            replace(world.evidence, events=events),
            world.all_users.with_events(events, world.periods),
        )
        return cls("user", cohort, hidden, evidence, known, worlds, training, test, folds)

    def rows(self, sample: Sample) -> tuple[Int32, Int32]:
        """The pairs as rows of everyone."""
        return self.cohort.batch.user_rows[sample.first], self.cohort.batch.user_rows[sample.second]


@dataclass(frozen=True)
class Labelled:
    values: Float32
    similarity: Float64


@dataclass(frozen=True)
class Exam:
    """A split with the features and labels of one profile."""

    split: Split
    features: PairFeatures  # Within `split.known`.
    training: Labelled
    test: Labelled

    @classmethod
    def of(cls, split: Split, profile: str, method: str) -> Self:
        features, whole = (
            PairFeatures.choose(split.evidence, split.known, method, profile),
            split.cohort.world,
        )
        samples = split.training, split.test
        values = [
            np.empty((len(sample), len(features.chosen.column_names)), np.float32) for sample in samples
        ]
        for number in np.unique(split.worlds):
            within, known = _world(split, features, number)
            for sample, table in zip(samples, values, strict=True):
                if (inside := split.worlds[sample.first] == number).any():
                    table[inside] = within.of_pairs(known, *split.rows(sample.where(inside)))
            del within, known  # Before the next world is built.
        labels = [
            _similarity(split.evidence, profile, all_users, *split.rows(sample))
            for all_users, sample in ((split.known, split.training), (whole.all_users, split.test))
        ]
        # Only the paper's features are worked out again, and the default's hold arrays for every user.
        lean = replace(features, population=replace(features.population, embeddings=None))
        return cls(split, lean, *map(Labelled, values, labels))

    @cached_property
    def published(self) -> Self:
        """With only the features of the paper."""
        chosen: FeatureSet = replace(
            self.features.chosen, method="paper", penalties={}, amounts=(), tastes=()
        )
        names = self.features.chosen.column_names
        columns = [column for column, name in enumerate(names) if name in chosen.names]
        training, test = (
            replace(part, values=part.values[:, columns]) for part in (self.training, self.test)
        )
        return replace(self, features=replace(self.features, chosen=chosen), training=training, test=test)


def _world_count(cohort: Cohort) -> int:
    return min(fold_count(cohort.world.all_users), _MOST_WORLDS)


def _parts(protocol: Protocol) -> int:
    return _PARTS_OF_A_HOLD_OUT if protocol.folds == 1 else protocol.folds


def _between_worlds(cohort: Cohort, worlds: Array, most: int, rng: np.random.Generator) -> Sample:
    """Random pairs, with either user as the target. The other must be visible where the target is hidden."""
    users, count = np.flatnonzero(worlds >= 0), _world_count(cohort)
    pairs = statistics.any_pairs(cohort.groups[users], round(1.1 * most * count / (count - 1)), rng)
    first, second = users[rng.permuted([pairs.first, pairs.second], axis=0)]
    apart = np.flatnonzero(worlds[first] != worlds[second])
    chosen = apart[statistics.some(len(apart), most, rng)]
    chosen = chosen[np.argsort(first[chosen], kind="stable")]
    return Sample.of(cohort.groups, first[chosen], second[chosen])


def _world(split: Split, features: PairFeatures, number: int) -> tuple[PairFeatures, UserMatrices]:
    if number < 0:
        return features, split.known
    periods, targets = split.cohort.world.periods, split.cohort.batch.user_rows[split.worlds == number]
    known = inactive_fold(split.evidence, periods, targets).user_matrices(split.known)
    return PairFeatures.within(features.chosen, split.evidence, known), known


def _similarity(
    evidence: Evidence, profile: str, all_users: UserMatrices, first: Int32, second: Int32
) -> Float64:
    units = Profiler.build(evidence, profile, all_users.recent).units(all_users.recent)
    return paired_dots(units, units, first, second).astype(np.float64)


# SECTION: Section 5: the models, profiles and kinds of feature that predict similarity (tables 4 to 8).


MODELS = {
    "linear": "the plain linear model",
    "l1 linear": "the L1 linear model",
    "pruned tree": "the pruned tree",
    "random forest": "the random forest",
    "boosted trees": "plain boosted trees",
    "hybrid": "the hybrid model",
    "default": "our default",
}
KINDS = ("interest", "social", "demographic")
_INTEREST = ("individuality", "past similarity")


class Marks(NamedTuple):
    rows: list[Row]
    hybrid: Hybrid | None


@dataclass(frozen=True)
class Sitting:
    """One task on one exam."""

    exam: Exam
    task: Task
    seed: int

    def marks(self) -> Marks:
        """Every model where the exam has the default's features, and otherwise the hybrid one alone."""
        exam, task = self.exam.published, self.task
        training_set, asked = self._lesson(exam), exam.test.values
        if next(training_set.trials(), None) is None:
            return Marks([], None)
        encoder = fit_encoder(task, training_set, self.seed, 1)
        hybrid = fit_line(task, training_set, encoder)
        scores = {"hybrid": _scores(hybrid, exam)}
        if self.exam.features.chosen.method == "paper":
            return Marks(self._rows("models", scores), hybrid)
        tree_scores = dict(self._by_kinds(training_set))
        scores = {
            "linear": plain_linear(task, training_set, asked),
            "l1 linear": _scores(fit_line(task, training_set, no_encoder(task, training_set)), exam),
            "pruned tree": list(tree_scores.values())[-1],
            "random forest": random_forest(training_set, asked, self.seed),
            "boosted trees": encoder.forest.scores(asked),
            **scores,
            "default": _scores(self._default(), self.exam),
        }
        return Marks([*self._rows("models", scores), *self._rows("feature_kinds", tree_scores)], hybrid)

    def _labels(self, pairs: Labelled) -> Float64:
        mean = self.exam.training.similarity.mean()
        return pairs.similarity if self.task is REGRESSION else above_mean(pairs.similarity, mean)

    def _lesson(self, exam: Exam) -> TrainingSet:
        weights = exam.split.training.weights
        examples = Examples(exam.training.values, self._labels(exam.training), weights)
        return TrainingSet(examples, weights, exam.features.chosen.category_counts, exam.split.folds)

    def _default(self) -> Hybrid:
        """The default's features, noise and trust, on the same pairs as the other models."""
        training_set, split, rng = self._lesson(self.exam), self.exam.split, np.random.default_rng(self.seed)
        user_rows, _ = split.rows(split.training)
        values = with_noise(
            training_set.examples.values, self.exam.features.chosen, len(np.unique(user_rows)), rng
        )
        weights = trusted(training_set.true_weights, split.known, user_rows)
        training_set = replace(training_set, examples=Examples(values, training_set.examples.labels, weights))
        return fit_hybrid(self.task, training_set, self.seed, 1)

    def _by_kinds(self, training_set: TrainingSet) -> Iterator[tuple[str, Array]]:
        """A pruned tree for each combination of the kinds that the data has. The last has them all."""
        exam = self.exam.published
        overlaps, names = exam.features.chosen.overlaps, exam.features.chosen.column_names
        kinds = [
            "interest" if n in _INTEREST else "social" if n in overlaps else "demographic" for n in names
        ]
        present = [kind for kind in KINDS if kind in kinds]
        for chosen in (some for size in range(len(present)) for some in combinations(present, size + 1)):
            columns = np.isin(kinds, chosen)
            examples = replace(training_set.examples, values=training_set.examples.values[:, columns])
            part = replace(
                training_set, examples=examples, category_counts=training_set.category_counts[columns]
            )
            yield " + ".join(chosen), pruned_tree(part, exam.test.values[:, columns], self.seed)

    def _rows(self, frame: str, scores: Mapping[str, Array]) -> list[Row]:
        keys = self.exam.split.name, self.exam.features.chosen.profile
        metric = "reduced_mae" if self.task is REGRESSION else "auc"
        return [Row(frame, (*keys, name, metric), self._figure(found)) for name, found in scores.items()]

    def _figure(self, scores: Array) -> Figure:
        """The AUC, or the share of the training mean's absolute error that the scores remove."""
        test, labels = self.exam.split.test, self._labels(self.exam.test)
        cell = test.only()
        if self.task is not REGRESSION:
            return cell.figures(aucs(labels, scores, test.masks)[None])[0]
        guesses = np.clip(scores, 0, 1), self.exam.training.similarity.mean()
        ours, constant = (cell.sums(np.abs(labels - guess)) for guess in guesses)
        return cell.figures(1 - quotient(ours, constant), (-np.inf, 1.0))[0]


def _scores(model: Hybrid, exam: Exam) -> Array:
    return HybridScorer.from_model(model, exam.features.chosen)(exam.test.values)


# SECTION: Section 5: which of the models, splits, profiles and kinds of feature are compared with which.


def model_comparisons(rows: list[Row]) -> Iterator[Comparison]:
    """Of AUC, under the split by user unless it is the splits that are compared."""
    areas = {row.keys[:3]: row.figure for row in rows if row.keys[3] == "auc"}
    for (split, profile, name), figure in areas.items():
        if split == "user" and name in KINDS:
            lead = figure.minus(replace(figure, replicates=np.full(len(figure.replicates), 0.5)))
            yield Comparison(
                "models", f"{name} features", str(profile), f"the {name} tree", "chance", "auc", lead
            )
        for title, words, rival in _rivals(split, profile, name):
            if rival in areas:
                yield Comparison("models", title, str(profile), *words, "auc", figure.minus(areas[rival]))


def _rivals(
    split: object, profile: object, name: object
) -> Iterator[tuple[str, tuple[str, str], tuple[object, ...]]]:
    """Each comparison of that model: its name, the words for both sides, and the other side's keys."""
    if (split, name) == ("pair", "hybrid"):
        words = "the split by pair", "the split by user"
        yield "split by pair against by user", words, ("user", profile, name)
    if (split, name) == ("user", "default"):
        yield "default against hybrid", (MODELS["default"], MODELS["hybrid"]), (split, profile, "hybrid")
    if (split, name) == ("user", "hybrid"):
        for rival in list(MODELS)[:-2]:
            yield f"hybrid against {rival}", (MODELS["hybrid"], MODELS[rival]), (split, profile, rival)
        if profile != "item":
            yield "tags against items", ("similarity by tag", "similarity by item"), (split, "item", name)
