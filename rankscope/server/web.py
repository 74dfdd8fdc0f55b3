"""What a process serves over HTTP: the API, or only its health and its metrics."""

from collections.abc import Iterator

from starlette.types import ASGIApp

from rankscope.server.settings import Role, Settings
from rankscope.server.stores import Stores
from rankscope_advisor.playbook_files import Playbooks
from rankscope_advisor.service import advisor_consumer
from rankscope_api.app import api_app, health_app
from rankscope_api.auth import Access
from rankscope_api.metrics import Reading, api_readings, lag_readings
from rankscope_api.service import ApiService
from rankscope_diagnose.service import diagnose_consumers
from rankscope_eventlog.backend import EVENTS, OBSERVATIONS
from rankscope_eventlog.spare import Spare
from rankscope_ingest.service import ingest_consumers


def app_of(settings: Settings, stores: Stores, api: ApiService, playbooks: Playbooks, spare: Spare | None) -> ASGIApp:
    log, database, is_api = stores.log, stores.database, Role.API in settings.roles
    # The API tells their lag too: it matters most when they are not running.
    workers = [*ingest_consumers(log), *diagnose_consumers(log, database), advisor_consumer(log, database, playbooks)]

    def readings() -> Iterator[Reading]:
        yield from lag_readings(EVENTS.name, log.backend, [worker.queue for worker in workers if is_api])
        yield from lag_readings(OBSERVATIONS.name, stores.observations.backend)
        if is_api:
            yield from api_readings(log.backend, database)

    checks = [log.backend.last_sequence, database.ping]
    access = Access(settings.token, settings.read_token, settings.own_names)
    if is_api:
        return api_app(api, checks, access, readings, settings.max_pending, spare)
    return health_app(checks, access, readings)
