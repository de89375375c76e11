"""The fastest serving peer: a plain FastAPI route on ONNX Runtime, with no guards, metrics or logs.

It reads `peer.onnx` and `peer.json` (each feature's level codes, and what stands for missing) from
the folder that it starts in.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("peer.onnx", options)
features = json.loads(Path("peer.json").read_text())


class SampledRows(BaseModel):
    rows: list[dict[str, Any]]


class Answer(BaseModel):
    predictions: list[int]
    probabilities: list[list[float]]


@app.get("/health/ready")
async def ready() -> bool:
    return True


@app.post("/predict")
async def predict(body: SampledRows) -> Answer:
    cells = [
        [
            missing if row[name] is None else codes[row[name]] if codes else row[name]
            for name, codes, missing in features
        ]
        for row in body.rows
    ]
    labels, probabilities = session.run(None, {"X": np.array(cells, np.float32)})
    return Answer(predictions=labels.tolist(), probabilities=probabilities.tolist())
