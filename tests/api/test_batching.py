import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from service.api.batching import Batcher
from service.model.file.archive import load_model
from service.model.model import Model
from service.settings import Settings
from tests.api.calls import customers, ok, post, predict


def test_one_turns_requests_share_a_call_even_if_the_first_has_left(model_files, monkeypatch):
    models = [load_model(file, Settings()) for file in model_files]
    matrix = models[0].encoder.encode_rows(customers(6).to_dicts()).matrix
    expected = [model.predict(matrix) for model in models]
    sizes, original = [], Model.predict
    monkeypatch.setattr(
        Model, "predict", lambda model, rows: sizes.append(len(rows)) or original(model, rows)
    )
    asked = [(0, slice(0, 1)), (0, slice(1, 4)), (1, slice(0, 2)), (0, slice(4, 6))]

    async def run():
        batcher = Batcher()
        first, *others = (
            asyncio.create_task(batcher.predict(models[which], matrix[rows]))
            for which, rows in asked
        )
        await asyncio.sleep(0)
        first.cancel()
        return await asyncio.gather(*others)

    for (which, rows), outputs in zip(asked[1:], asyncio.run(run()), strict=True):
        assert np.array_equal(outputs, expected[which][rows])
    assert sizes == [6, 2]


def test_a_failure_goes_only_to_the_request_that_caused_it(model_files, monkeypatch):
    model = load_model(model_files[0], Settings())
    sound = model.encoder.encode_rows(customers(2).to_dicts()).matrix
    expected, original = model.predict(sound), Model.predict

    def predict_unless_infinite(model, rows):
        if np.isinf(rows).any():
            raise MemoryError
        return original(model, rows)

    monkeypatch.setattr(Model, "predict", predict_unless_infinite)

    async def run():
        batcher = Batcher()
        calls = [batcher.predict(model, rows) for rows in (sound, sound + np.inf, sound)]
        return await asyncio.gather(*calls, return_exceptions=True)

    first, failure, last = asyncio.run(run())
    assert isinstance(failure, MemoryError)
    assert np.array_equal(first, expected) and np.array_equal(last, expected)


def test_concurrent_clients_each_get_their_own_rows(client, classifier):
    rows = customers(200).to_dicts()

    def ask(row):
        assert post(client, classifier, "predict", json={"rows": [{}]}).status_code == 422
        return ok(post(client, classifier, "predict", json={"rows": [row]}))["probabilities"][0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, rows)) == predict(client, classifier, rows)["probabilities"]
