"""A component can be added by docs/code.md alone, and every component keeps its side of the bargain."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import likeminded as lm
from likeminded.core.arrays import canonical
from likeminded.core.feature_table import FeatureTable
from likeminded.core.products import values_at
from likeminded.data.item_filter import ItemFilter
from likeminded.recommend.pipeline import COMPONENTS
from likeminded.recommend.request import Request

PAGE = (Path(__file__).parents[2] / "docs/code.md").read_text("utf-8")
PACKAGE = Path(lm.__file__).parent
USE = """
import likeminded as lm
lm.LikeMinded().fit(lm.synthesize(100)).forget("u3").save("m.lm")
print(lm.load("m.lm").explain("u2", item="v1").filter(reason="tags")["detail"].item())
"""


def test_the_manuals_component_is_trained_saved_and_explained(tmp_path):
    folder = shutil.copytree(PACKAGE, tmp_path / "likeminded") / "recommend"
    (folder / "tag_counts.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], "utf-8")
    pipeline = (
        (folder / "pipeline.py").read_text("utf-8").replace("    Niches,\n", "    Niches,\n    TagCounts,\n")
    )
    (folder / "pipeline.py").write_text(
        f"from likeminded.recommend.tag_counts import TagCounts\n{pipeline}", "utf-8"
    )
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert re.fullmatch(r"it has \d+ tags\n", done.stdout), done.stderr


def test_the_manual_names_only_files_that_exist():
    paths = re.findall(r"`((?!tests/|benchmarks/)[a-z_/]+\.py)`", PAGE)
    assert len(paths) > 15
    assert [path for path in paths if not (PACKAGE / path).exists()] == ["recommend/tag_counts.py"]


@pytest.mark.parametrize("kind", COMPONENTS, ids=lambda kind: kind.NAME)
def test_candidates_pass_the_filter_and_features_are_as_declared_whatever_else_is_asked(best_model, kind):
    recommender, rng = best_model._fitted.recommender, np.random.default_rng(0)
    context, rows = recommender.context, recommender.all_users.matrices.user_rows
    component, requests = (
        context.component(kind),
        [r for _, r in Request.split(context, recommender.all_users, rows)],
    )
    assert {request.kind for request in requests} == {"cold", "warm", "in visit"}
    for request in requests:
        shape = request.users.seen.shape
        item_filter = ItemFilter(rng.random(shape[1]) < 0.5, request.users.seen)
        for add, source, size, _ in component.candidates(request, item_filter):
            add(chosen := item_filter.selection(size), size, *source)
            assert item_filter.keep(found := chosen.matrix()).nnz == found.nnz
        chances = rng.random(shape)
        many, few = (FeatureTable(canonical(chances < share), len(kind.FEATURES)) for share in (0.2, 0.05))
        for table in many, few:
            component.features(request, table)
        assert many.keys() <= {feature.name for feature in kind.FEATURES}
        for name, values in many.items():
            np.testing.assert_array_equal(
                values[values_at(few.candidates, many.candidates) > 0], few.get(name, 0)
            )
