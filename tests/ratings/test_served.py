"""The answers that the synthetic community leaves empty, over HTTP."""

from service.servers import serving

import likeminded as lm
from likeminded.service import replies


def test_the_service_gives_the_rows_of_the_call_in_their_declared_form(planted, tmp_path):
    model = lm.SharedInterests(method="paper").fit(planted.data)
    asked = [
        ("/controversial", {"fans": 2}, model.controversial(fans=2), replies.Fan),
        ("/interests", {"user_id": "1"}, model.interests("1"), replies.RatedInterest),
        ("/influencers", {"item_id": "1"}, model.influencers("1"), replies.Influencer),
    ]
    with serving(model, tmp_path) as server:
        for path, body, wanted, form in asked:
            rows = server.ask(path, body).rows
            assert rows == wanted.to_dicts() != []
            assert [form(**row).model_dump(exclude_unset=True) for row in rows] == rows
