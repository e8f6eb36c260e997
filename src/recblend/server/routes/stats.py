"""The route that tells whether the lists work."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from recblend.errors import RecblendError
from recblend.evaluation.experiments import Outcome
from recblend.retraining.history import Entry
from recblend.retraining.versions import Versions
from recblend.rules.experiment import Goal
from recblend.server import messages
from recblend.server.guards import JsonResponse, problem
from recblend.server.logs import log
from recblend.server.routes.common import Worker, new_router
from recblend.server.store import StoreDownError

MAX_DAYS = 1000
router = new_router()


class StatsQuery(messages.Request):
    days: int = Field(default=30, ge=1, le=MAX_DAYS, description="How many days, in UTC, up to and with today")


class Earned(BaseModel):
    impressions: int
    clicks: int
    purchases: int
    revenue: float | None = Field(description="Null where the catalogue has no prices")


class Figures(Earned):
    lists: int
    clicks_per_list: float | None
    fallback_share: float | None = Field(description="Of the listed items")
    coverage: float | None = Field(description="The share of the catalogue that was listed")


class DayFigures(Figures):
    day: str = Field(description="On which the lists were served")


class PositionFigures(Earned):
    position: int


class PlacementFigures(Figures):
    placement: str
    variant: str | None
    days: list[DayFigures]
    positions: list[PositionFigures]


class Lift(BaseModel):
    """Over the control, where 0.2 is 20% more. The interval holds 95% of the time, however often it is read."""

    estimate: float
    low: float
    high: float


class VariantResult(BaseModel):
    variant: str
    share: float
    users: int
    per_user: float = Field(description="The mean of the goal")
    outcome: Outcome | Literal["control"]
    lift: Lift | None


class ExperimentResult(BaseModel):
    placement: str
    goal: Goal
    first_day: str | None
    verdict: str
    warning: str | None = Field(description="Set where the split of traffic is off")
    variants: list[VariantResult]


class Statistics(BaseModel):
    first_day: str
    last_day: str
    model: str = Field(description="The live version")
    note: str | None
    placements: list[PlacementFigures]
    experiments: list[ExperimentResult] = Field(description="Each over its whole time")
    models: list[Entry] = Field(description="The history of models, oldest first")


STORE_DOWN: dict[int | str, Any] = {503: {"model": messages.Problem, "description": "The store is down"}}


@router.get("/v1/stats", response_model=Statistics, tags=["measuring"], responses=STORE_DOWN)
async def stats(service: Worker, request: Request, query: Annotated[StatsQuery, Query()]) -> Response:
    """Totals by placement, variant, day and position; the verdicts of experiments; and the history of models."""
    try:
        report = await run_in_threadpool((await service.stats()).report, query.days)
    except StoreDownError:
        return problem(503, "The store is down, and the statistics are in it.", {"retry-after": "1"})
    return JsonResponse(report | {"models": await run_in_threadpool(_history, request.app.state.model_file)})


def _history(model_file: Path | None) -> list[dict[str, Any]]:
    try:
        return [] if model_file is None else list(map(asdict, Versions(model_file).history()))
    except RecblendError as error:
        log.warning("%s", error)
        return []
