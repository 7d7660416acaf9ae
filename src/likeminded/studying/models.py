"""Section 5: the models, profiles and kinds of feature that predict similarity (tables 4 to 8)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from likeminded.arrays import Array, Float64
from likeminded.similarity.hybrid import Hybrid, HybridScorer
from likeminded.similarity.hybrid_fit import (
    REGRESSION,
    Lesson,
    Task,
    fit_encoder,
    fit_hybrid,
    fit_line,
    no_encoder,
)
from likeminded.similarity.noise import with_noise
from likeminded.similarity.scorer import above_mean
from likeminded.similarity.training import trusted
from likeminded.studying import learners
from likeminded.studying.entries import Figure, Row, quotient
from likeminded.studying.exams import Exam, Labelled
from likeminded.trees.boosting import Examples
from likeminded.validation.metrics import aucs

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
        lesson, asked = self._lesson(exam), exam.test.values
        if next(lesson.trials(), None) is None:
            return Marks([], None)
        encoder = fit_encoder(task, lesson, self.seed, 1)
        hybrid = fit_line(task, lesson, encoder)
        scores = {"hybrid": _scores(hybrid, exam)}
        if self.exam.features.chosen.method == "paper":
            return Marks(self._rows("models", scores), hybrid)
        tree_scores = dict(self._by_kinds(lesson))
        scores = {
            "linear": learners.plain_linear(task, lesson, asked),
            "l1 linear": _scores(fit_line(task, lesson, no_encoder(task, lesson)), exam),
            "pruned tree": list(tree_scores.values())[-1],
            "random forest": learners.random_forest(lesson, asked, self.seed),
            "boosted trees": encoder.forest.scores(asked),
            **scores,
            "default": _scores(self._default(), self.exam),
        }
        return Marks([*self._rows("models", scores), *self._rows("feature_kinds", tree_scores)], hybrid)

    def _labels(self, pairs: Labelled) -> Float64:
        mean = self.exam.training.similarity.mean()
        return pairs.similarity if self.task is REGRESSION else above_mean(pairs.similarity, mean)

    def _lesson(self, exam: Exam) -> Lesson:
        weights = exam.split.training.weights
        examples = Examples(exam.training.values, self._labels(exam.training), weights)
        return Lesson(examples, weights, exam.features.chosen.category_counts, exam.split.folds)

    def _default(self) -> Hybrid:
        """The default's features, noise and trust, on the same pairs as the other models."""
        lesson, split, rng = self._lesson(self.exam), self.exam.split, np.random.default_rng(self.seed)
        user_rows, _ = split.rows(split.training)
        values = with_noise(lesson.examples.values, self.exam.features.chosen, len(np.unique(user_rows)), rng)
        weights = trusted(lesson.true_weights, split.known, user_rows)
        lesson = replace(lesson, examples=Examples(values, lesson.examples.labels, weights))
        return fit_hybrid(self.task, lesson, self.seed, 1)

    def _by_kinds(self, lesson: Lesson) -> Iterator[tuple[str, Array]]:
        """A pruned tree for each combination of the kinds that the data has. The last has them all."""
        exam = self.exam.published
        overlaps, names = exam.features.chosen.overlaps, exam.features.chosen.column_names
        kinds = [
            "interest" if n in _INTEREST else "social" if n in overlaps else "demographic" for n in names
        ]
        present = [kind for kind in KINDS if kind in kinds]
        for chosen in (some for size in range(len(present)) for some in combinations(present, size + 1)):
            columns = np.isin(kinds, chosen)
            examples = replace(lesson.examples, values=lesson.examples.values[:, columns])
            part = replace(lesson, examples=examples, category_counts=lesson.category_counts[columns])
            yield " + ".join(chosen), learners.pruned_tree(part, exam.test.values[:, columns], self.seed)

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
    return HybridScorer.of(model, exam.features.chosen)(exam.test.values)
