"""Rebuilds the API's tables from recorded events. Unlike the service, it publishes no run's first upload."""

from functools import partial

from rankscope_api.projection import project, project_observation
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import EVENT_TYPES, OBSERVATION_TYPES
from rankscope_store.database import Database


def api_projection(log: EventLog, database: Database) -> Consumer:
    return Consumer("api", EVENT_TYPES, partial(project, log, database))


def observations_projection(observations: EventLog, database: Database) -> Consumer:
    return Consumer("api", OBSERVATION_TYPES, partial(project_observation, observations, database))
