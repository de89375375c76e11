from datetime import datetime, timedelta

import numpy as np

from service.model.calendar import CYCLES

EPOCH = datetime(1970, 1, 1)


def test_every_part_agrees_with_the_standard_library():
    days = [*range(-26_000, -25_000), *range(10_500, 12_500), *range(47_000, 48_000)]
    seconds = np.array(days) * 86_400 + 45_296
    seconds = np.append(seconds, np.random.default_rng(0).integers(-6e10, 25e10, 3_000))
    moments = [EPOCH + timedelta(seconds=int(each)) for each in seconds]
    expected = {
        "time_of_day": [each.hour * 3600 + each.minute * 60 + each.second for each in moments],
        "weekday": [each.weekday() for each in moments],
        "day_of_month": [each.day for each in moments],
        "day_of_year": [each.replace(year=2024).timetuple().tm_yday for each in moments],
    }
    for part, cycle in CYCLES.items():
        assert cycle.of(seconds.astype(float)).tolist() == expected[part]
        assert np.isnan(cycle.of(np.array([np.nan]))).all()
