"""From a data set to a fitted model. Importing this brings in LightGBM and scikit-learn."""

from dataclasses import replace

from likeminded.data.dataset import Dataset
from likeminded.data.periods import cut
from likeminded.data.snapshot import Snapshot
from likeminded.errors import DataError
from likeminded.fitted import Fitted, Parameters, Settings, derive
from likeminded.similarity.profiles import possible_profile
from likeminded.similarity.training import train_predictor


def fit(data: Dataset, asked: Settings, threads: int) -> Fitted:
    evidence, periods = cut(data, asked.periods)
    settings = replace(asked, periods=periods, profile=possible_profile(evidence, asked.profile))
    everyone = Snapshot.of(evidence, periods)
    if (active := everyone.active.sum()) < 2:
        advice = (
            "Add events of more users"
            if periods.window is None
            else "Try a longer --window or another --as-of"
        )
        raise DataError(
            f"Learning about pairs takes two active users, and there are {active} ({periods}). {advice}."
        )
    predictor = train_predictor(evidence, everyone, settings.profile, settings.seed, threads)
    return derive(settings, evidence, Parameters(predictor))
