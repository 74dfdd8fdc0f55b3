"""Publishes a node's state: at once when it changes, and otherwise now and then."""

import logging
from datetime import datetime, timedelta

from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_ingest.live.dcgm.node_state import NodeState
from rankscope_schemas.events import NodeObserved, fresh_id
from rankscope_schemas.nodes import node_key

_SCRAPES_PER_SUMMARY = 8
_SPARE_SCRAPES = 3  # that a summary may come late by
_SPARE = timedelta(seconds=10)

logger = logging.getLogger(__name__)


class Reporter:
    """Its methods raise `OSError` while the log is away. What was not published is then still due."""

    def __init__(self, observations: EventLog, node: str, interval_s: float) -> None:
        self._log, self._node, self._interval = observations, node, timedelta(seconds=interval_s)
        self._valid_for = (_SCRAPES_PER_SUMMARY + _SPARE_SCRAPES) * self._interval + _SPARE
        self._published: NodeObserved | None = None
        self._event_id: str | None = None
        self._began: datetime | None = None

    async def last_by_another(self) -> NodeObserved | None:
        """The node's last observation, if a replica made it, or this collector before a restart."""
        record = await self._log.last_of(NodeObserved, node_key(self._node))
        try:
            is_anothers = record and record.event.id != self._event_id
            return await self._log.unwrap(record.event, NodeObserved) if record and is_anothers else None
        except Unprocessable:
            return None

    async def report(self, state: NodeState, at: datetime) -> None:
        self._began = self._began or at
        if not self._is_due(state.observation(at, at)):
            return
        other = await self.last_by_another()
        if other and other.state == "degraded" and at < other.valid_until:
            state.adopt(other)
        observed = state.observation(at, at + self._valid_for)
        if other and self._yields(observed, other):
            return
        self._event_id = fresh_id()
        await self._log.emit("ingest", self._event_id, observed)
        if _gist(observed) != _gist(self._published) and (self._published or observed.state != "healthy"):
            why = observed.error or "; ".join(fault.summary for fault in observed.faults)
            logger.info("node %s is %s%s", self._node, observed.state, why and f": {why}")
        self._published = observed

    def _is_due(self, observed: NodeObserved) -> bool:
        if not self._published or _gist(observed) != _gist(self._published):
            return True
        scrapes = (observed.observed_at - self._published.observed_at) / self._interval
        return not 0 <= round(scrapes) < _SCRAPES_PER_SUMMARY  # below 0 where the clock was set back

    def _yields(self, observed: NodeObserved, other: NodeObserved) -> bool:
        """To a replica that scraped later, or that can see the node while this one cannot."""
        if other.state == "unknown" or (self._began and other.observed_at < self._began):
            return False
        is_later = observed.observed_at < other.observed_at < observed.observed_at + self._interval
        return is_later or (observed.state == "unknown" and observed.observed_at < other.valid_until)


def _gist(observed: NodeObserved | None) -> object:
    """All but the readings that move with every scrape."""
    if not observed:
        return None
    gpus = [(gpu.index, gpu.uuid, gpu.last_xid) for gpu in observed.gpus]
    return observed.state, observed.faults, observed.simulated, gpus
