"""An experiment's `schedule`, as Prefect has it. Prefect is also the judge of whether it is valid."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any

from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from tzlocal import get_localzone_name

from tomoloom.experiment.recipe import Recipe
from tomoloom.experiment.triggers import Schedule

_ANCHOR: Any = datetime(2000, 1, 1, tzinfo=UTC)  # any fixed moment: without one, each restart puts the next run off


def for_prefect(schedule: Schedule) -> DeploymentScheduleCreate:
    if schedule.interval_s:
        interval = IntervalSchedule(interval=timedelta(seconds=schedule.interval_s), anchor_date=_ANCHOR)
        return DeploymentScheduleCreate(schedule=interval, active=True)
    cron = CronSchedule(cron=schedule.cron or "", timezone=schedule.timezone or get_localzone_name())
    return DeploymentScheduleCreate(schedule=cron, active=True)


def require_valid_cron(recipe: Recipe, schedule: Schedule) -> None:
    """A line such as "0 0 30 2 *" passes Prefect's validation, and then fails in its scheduler, so both are asked."""
    from prefect.server.schemas.schedules import CronSchedule as Scheduler

    try:
        cron = for_prefect(schedule).schedule
        asyncio.run(Scheduler(**cron.model_dump()).get_dates(n=1))
    except (ValueError, LookupError) as failure:
        cause = failure.errors()[0]["msg"].removeprefix("Value error, ") if hasattr(failure, "errors") else failure
        advice = 'Give minute, hour, day, month and weekday, as in "0 2 * * *"'
        fault = f"Prefect cannot follow this schedule ({cause}). {advice}"
        raise recipe.document.fault(("schedule", "cron"), fault) from None
