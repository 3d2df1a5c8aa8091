"""A run's folder with vectors that a test chooses."""

import json

import numpy as np
import pandas as pd

import hopscale


def run_of(folder, vectors, ids=None, **more):
    (folder / "nodes").mkdir(parents=True)
    table = {
        "id": range(len(vectors)) if ids is None else ids,
        "embedding": list(np.float32(vectors)),
    }
    pd.DataFrame(table).to_parquet(folder / "nodes/part-0.parquet")
    record = {
        "format": "hopscale-run",
        "format_version": 1,
        "job": "embed",
        "finished": "2027-01-01T00:00:00+00:00",
        "tables": ["nodes"],
        "inputs": {"options": {}, "encoding": []},
        "settings": {},
        "space": "made",
        "counts": {"nodes": len(vectors)},
        "matrices": [{"dimensions": vectors.shape[1]}],
        "seconds": {"read": 1.0},
    }
    (folder / "run.json").write_text(json.dumps(record | more))
    return hopscale.load(folder)
