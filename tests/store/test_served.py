import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from service.store.served import KEPT_DAYS, ServedDay

COUNTS, REFERENCE = np.array([1.0, 0, 2]), np.array([5.0, 6, 7])


def today():
    return int(time.time() // 86_400)


def test_counts_from_many_writers_add_up(store, model):
    model_id, day = store.models.add(model).id, ServedDay(today(), COUNTS, REFERENCE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.served.add, [[(model_id, day)]] * 20))
    (found,) = store.served.since(model_id, 0)
    assert (found.counts.tolist(), found.reference.tolist()) == ([20, 0, 40], [5, 6, 7])


def test_counts_go_with_their_model_and_with_age(store, model, sql):
    model_id, now = store.models.add(model).id, today()
    days = [ServedDay(now - age, COUNTS, REFERENCE) for age in (KEPT_DAYS + 1, KEPT_DAYS - 2, 0)]
    store.served.add([(model_id, day) for day in days])
    assert [day.day for day in store.served.since(model_id, 0)] == [now - KEPT_DAYS + 2, now]
    store.models.delete(model_id)
    store.served.add([(model_id, days[-1])])
    assert sql("SELECT count(*) FROM served_days") == 0
