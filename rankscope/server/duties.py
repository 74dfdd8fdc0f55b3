"""What each role does. What only a flag asks for is imported only then."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from rankscope.server.settings import Collecting, Role, Settings
from rankscope.server.stores import Stores
from rankscope_advisor.playbook_files import Playbooks
from rankscope_advisor.service import advisor_consumer
from rankscope_api.retention import keep_scratch_tidy, keep_tidy
from rankscope_api.service import ApiService
from rankscope_diagnose.service import diagnose_consumers
from rankscope_eventlog.consumer import Consumer, consume
from rankscope_guardian.policy import Scheduler
from rankscope_ingest.service import ingest_consumers

Duty = Callable[[asyncio.Event], Coroutine[Any, Any, None]]  # works until the event is set


def duties_of(settings: Settings, stores: Stores, api: ApiService, playbooks: Playbooks) -> list[Duty]:
    serving = partial(consume, grace_s=settings.grace_s)
    log, database, roles = stores.log, stores.database, settings.roles
    consumers = {
        Role.API: [api.consumer()],
        Role.INGEST: ingest_consumers(log),
        Role.DIAGNOSE: diagnose_consumers(log, database),
        Role.ADVISOR: [advisor_consumer(log, database, playbooks)],
    }
    duties: list[Duty] = [partial(serving, log, consumer) for role in roles for consumer in consumers.get(role, ())]
    if Role.API in roles:
        duties.append(partial(serving, stores.observations, api.observations_consumer(stores.observations)))
        duties.append(partial(keep_tidy, api, settings.retention_days))
    elif Role.INGEST in roles:
        duties.append(keep_scratch_tidy)
    if Role.INGEST in roles:
        duties += _collectors(settings.collecting, stores)
        duties += [partial(serving, log, consumer) for consumer in _optional_consumers(settings.collecting, stores)]
    if Role.GUARDIAN in roles:
        from rankscope_guardian.service import Guardian

        scheduler = settings.guard or Scheduler.KUBERNETES
        guardian = Guardian(log, stores.observations, database, scheduler, settings.policy)
        duties.append(partial(guardian.run, grace_s=settings.grace_s))
    return duties


def _collectors(wanted: Collecting, stores: Stores) -> Iterator[Duty]:
    if wanted.exporters or wanted.kubernetes:
        from rankscope_ingest.live.dcgm.collector import DcgmCollector

        scraper = DcgmCollector(stores.observations, wanted.exporters, wanted.interval_s)
        yield scraper.run
    if wanted.kubernetes:
        from rankscope_ingest.live.kubernetes.collector import KubernetesCollector

        yield KubernetesCollector(
            stores.log,
            wanted.namespace,
            wanted.exporter_namespaces,
            scraper.set_discovered,
            scraper.files,
            wanted.interval_s,
        ).run


def _optional_consumers(wanted: Collecting, stores: Stores) -> Iterator[Consumer]:
    if wanted.prometheus:
        from rankscope_ingest.live.prometheus.service import prometheus_consumer

        yield prometheus_consumer(stores.log, wanted.prometheus)
    if wanted.notify:
        from rankscope_advisor.notify import notify_consumer

        yield notify_consumer(stores.log, stores.database, wanted.notify)
