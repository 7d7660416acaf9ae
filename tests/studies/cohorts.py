"""Sections 3 and 4 alone, which take no fitting."""

import numpy as np

from likeminded.data.periods import Periods
from likeminded.studies.cohort import Cohort
from likeminded.studies.findings import Study
from likeminded.studies.run import analyses


def cohort_of(data, **periods):
    asked = Periods.parse(**{"as_of": None, "window": None, "past": None, **periods})
    return Cohort.build(data, asked, np.random.default_rng(0))


def analysed(cohort):
    return Study.from_entries(None, analyses(cohort, np.random.default_rng(0), 2))
