import numpy as np
import pytest
from fixtures import table

import likeminded as lm


def test_an_active_users_interests_are_their_unit_profile(model, community):
    user = model.users.filter(basis="recent")["user_id"][3]
    profile, found = lm.profiles(community, user), model.interests(user, k=1000)
    assert found["tag"].equals(profile["tag"])
    assert found["weight"].to_numpy() == pytest.approx(
        profile["weight"] / np.linalg.norm(profile["weight"]), abs=1e-5
    )


def test_a_predicted_interest_needs_two_neighbours():
    events = table("user_id item_id", "a x, b x, b secret, c x")
    model = lm.LikeMinded(method="paper").fit(lm.Dataset(events, friends=table("user_id friend_id", "new b")))
    assert model.interests("new").select("tag", "weight", "basis").rows() == [("x", 1.0, "circle")]
