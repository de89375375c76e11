"""The counts of served rows, across processes, restarts and outages."""

from concurrent.futures import ThreadPoolExecutor

from tests.acceptance.user import ROWS, body
from tests.processes import wait_until


def test_counts_add_up_over_two_processes_and_survive_a_restart(site, crew):
    crew.worker()
    model_id = site.user.train(alias="counted", promote="always")
    service = crew.serve("--processes", 2)
    wait_until(lambda: service.log.count('"listening"') == 2)
    rows = [ROWS[0] | {"x": None}, ROWS[1] | {"plan": "new"}, *ROWS[2:4]]

    def predict(n_copies):
        # A new connection each time, so that both processes answer.
        request = {"json": {"rows": rows * n_copies}, "headers": {"Connection": "close"}}
        response = service.client.post("/v1/models/counted/predict", **request)
        assert response.is_success
        return response.headers["x-request-id"].partition("-")[0]

    def drift():
        return body(service.client.get(f"/v1/models/{model_id}/drift"))

    def predict_everywhere():
        """The number of rows sent."""
        processes, sizes, n_rows = set(), [1, 1, 300] * 8, 0
        with ThreadPoolExecutor(6) as pool:
            while len(processes) < 2:
                processes |= set(pool.map(predict, sizes))
                n_rows += len(rows) * sum(sizes)
        return n_rows

    n_rows = predict_everywhere()
    wait_until(lambda: drift()["n_rows"] == n_rows, seconds=10)
    assert f'predictions_total{{alias="counted"}} {n_rows}.0' in service.client.get("/metrics").text
    n_rows += predict_everywhere()
    assert service.stop() == 0

    service = crew.serve("--no-worker")
    found = drift()
    columns = {each["column"]: each for each in found["columns"]}
    assert found["n_rows"] == n_rows == sum(day["n_rows"] for day in found["days"])
    assert columns["x"]["missing_share"] == columns["plan"]["unseen_share"] == 0.25
