import pytest

from tests.api.calls import customers, train, upload
from tests.processes import Processes


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One real service at its default settings, shared by the tests that do not disturb it."""
    with Processes(tmp_path_factory.mktemp("service")) as processes:
        yield processes.serve()


@pytest.fixture(scope="session")
def client(service):
    return service.client


@pytest.fixture(scope="session")
def dataset(client):
    return upload(client, customers().write_csv())


@pytest.fixture(scope="session")
def classifier(client, dataset):
    return train(client, dataset, "churn", exclude=["spend"])


@pytest.fixture(scope="session")
def regressor(client, dataset):
    return train(client, dataset, "spend", exclude=["churn"])


@pytest.fixture(scope="session")
def model_files(client, classifier, regressor):
    """The two models as files, so that a service without a worker can have them."""
    return [
        client.get(f"/v1/models/{model['id']}/export").content for model in (classifier, regressor)
    ]
