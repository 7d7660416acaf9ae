"""What a rehearsal hides from the ranker is hidden from its signals too."""

from dataclasses import replace

import numpy as np
import pytest
from worlds import changed, features_of

from likeminded.data.evidence import CodedTable
from likeminded.storage.model_file import flatten


@pytest.fixture(params=["dated", "undated"])
def planned(request, community):
    events = community.tables["events"]
    data = community if request.param == "dated" else changed(community, events=events.drop("time"))
    features, all_users, periods = features_of(data)
    return features.evidence, periods, rehearsals(features.evidence, all_users, np.random.default_rng(0))


def test_the_world_is_the_same_whatever_the_hidden_rows_hold(planned):
    evidence, periods, (_, rehearsal, *_) = planned
    scrambled = {}
    for name, table in vars(evidence).items():
        if isinstance(table, CodedTable):
            secret = np.zeros(len(table.left), bool) | (rehearsal.wanted if name == "events" else False)
            if rehearsal.cut is not None and table.time is not None:
                secret |= table.time >= rehearsal.cut
            scrambled[name] = replace(table, right=np.where(secret, np.int32(0), table.right))
    (world, wanted, _), (again, other, _) = (
        rehearsal.world(e, periods) for e in (evidence, replace(evidence, **scrambled))
    )
    assert (wanted != other).nnz
    np.testing.assert_equal(flatten(world), flatten(again))


def test_targets_include_users_with_and_without_history(planned):
    evidence, periods, (rehearsal, *_) = planned
    world, wanted, _ = rehearsal.world(evidence, periods)
    lengths = world.seen[rehearsal.user_rows].sum(axis=1)[wanted.sum(axis=1) > 0]
    assert min((lengths == 0).sum(), (lengths > 0).sum()) >= 5
