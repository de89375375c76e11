"""Writes a golden database of the present schema: `python -m tests.golden.make_database`.

Users keep their databases, so a later release must open these and give the same answers. Run this
when a migration is added, and keep the older files.
"""

import json
import shutil
import tempfile
from pathlib import Path

from service.store.tables import REVISION
from tests.acceptance.user import User, body
from tests.processes import Processes

FOLDER = Path(__file__).parent / "databases"


def main():
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        service = processes.serve()
        user = User(service.client)
        small = {"n_estimators": 5}
        fields = {"features": ["z", "plan"], "params": small}
        models = [
            user.train(target="y", alias="live", **fields),
            user.train(target="x", tags={"team": "risk"}, **fields),
        ]
        move = {"model_id": models[1], "force": True, "comment": "a new use"}
        body(user.client.put("/v1/aliases/live", json=move))
        expected = {
            "predictions": {name: user.predict(name) for name in [*models, "live"]},
            "tagged": models[1:],
            "history": models[::-1],
            "dataset_id": user.dataset_id,
            "rows": body(user.client.get(f"/v1/datasets/{user.dataset_id}/rows?limit=3"))["rows"],
        }
        service.stop()
        service = processes.serve("--no-worker")
        user.client = service.client
        expected["queued_job"] = user.submit(params=small)
        service.stop()
        FOLDER.mkdir(exist_ok=True)
        shutil.copy(Path(scratch) / "forest.db", FOLDER / f"{REVISION}.db")
        (FOLDER / f"{REVISION}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
