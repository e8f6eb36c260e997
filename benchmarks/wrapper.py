"""The peer of the serving benchmark: implicit's `recommend` behind FastAPI, as its users write it.

Run as `python -m benchmarks.wrapper RATINGS PORT`. It has the route twice, with `def` and with `async def`.
"""

import sys
from typing import Any

import numpy as np
import polars as pl
import uvicorn
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits


def application(ratings: str) -> FastAPI:
    events = pl.read_csv(ratings)
    users, rows = np.unique(events[:, 0].to_numpy(), return_inverse=True)
    items, columns = np.unique(events[:, 1].to_numpy(), return_inverse=True)
    seen = csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
    model = AlternatingLeastSquares(64, iterations=5, num_threads=1, random_state=0)
    model.fit(seen, show_progress=False)
    row_of, app = {user: row for row, user in enumerate(users.tolist())}, FastAPI()

    @app.get("/def/users/{user}/recommendations")
    def recommend(user: int, k: int = 10) -> dict[str, Any]:
        best, scores = model.recommend(row_of[user], seen[row_of[user]], N=k)
        pairs = zip(items[best].tolist(), scores.tolist(), strict=True)
        return {"items": [{"item": item, "score": score} for item, score in pairs]}

    @app.get("/async/users/{user}/recommendations")
    async def recommend_on_the_loop(user: int, k: int = 10) -> dict[str, Any]:
        return recommend(user, k)

    @app.get("/healthz")
    def health() -> str:
        return "ok"

    return app


if __name__ == "__main__":
    threadpool_limits(1, "blas")
    uvicorn.run(application(sys.argv[1]), host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
