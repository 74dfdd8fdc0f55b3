"""The real handlers, given events in an order and with repeats that chance picks, while requests keep coming."""

from contextlib import suppress

from rankscope_api.forms import Description
from rankscope_api.problems import Problem
from rankscope_eventlog import letters
from rankscope_eventlog.consumer import _handle_unless_deleted, _is_wanted
from rankscope_eventlog.errors import Unprocessable
from rankscope_schemas.events import RunDeleted, RunFailed, VerdictCorrected
from rankscope_schemas.report import Culprit
from rankscope_store import history
from rankscope_store.dead_letters import list_letters
from tests.paced import paced_job
from tests.server.by_hand import Services, pack_of
from tests.server.calls import BROKEN, JOB

REQUESTS = ("add", "rediagnose", "delete", "set_aside", "correct", "submit", "pin", "retry")
_EVIDENCE = (JOB, paced_job(2), paced_job(2.6, day=2), paced_job(2, gpus=4), BROKEN)


async def records_of(log, after=0):
    records = []
    while record := await log.next_after(records[-1].sequence if records else after):
        records.append(record)
    return records


def _may_be_refused(event):
    """A letter about a letter gets none of its own, and so could never be retried."""
    is_letter = event.type == RunFailed.TYPE and RunFailed.model_validate(event.data).is_dead_letter
    return event.type != RunDeleted.TYPE and not (is_letter and event.data["event_type"] == RunFailed.TYPE)


class Shuffled:
    def __init__(self, log, database, chance):
        self._services, self._chance = Services(log, database), chance
        self._log, self._database, self._api = log, database, self._services.api
        self.runs, self.deleted = {}, []  # whether each run has an upload that can be read
        self._waiting, self._seen, self._refusals = [], 0, 0

    async def play(self, requests):
        """Then every letter is retried, and every event delivered."""
        for request in ("submit", *requests):
            run_id = self._chance.choice(list(self.runs) or [None])
            with suppress(Problem):  # the API has yet to hear of the run
                await getattr(self, f"_{request}" if run_id else "_submit")(run_id)
            await self._deliver(self._chance.randrange(16))
        self._refusals = 0
        await self._deliver()
        while await self._retry(None):
            await self._deliver()

    async def _deliver(self, most=10_000):
        for _ in range(most):
            for record in await records_of(self._log, self._seen):
                self._seen = record.sequence
                takers = (one for one in self._services.all if _is_wanted(one, record.event, None))
                self._waiting += [(one, record) for one in takers for _ in range(self._chance.choice((1, 1, 2)))]
            if not self._waiting:
                return
            await self._hand_over(*self._waiting.pop(self._chance.randrange(len(self._waiting))))

    async def _hand_over(self, consumer, record):
        try:
            if self._refusals and _may_be_refused(record.event) and self._chance.random() < 0.3:
                self._refusals -= 1
                raise Unprocessable("it is out of order")
            await _handle_unless_deleted(self._log, consumer, record)
        except Unprocessable as error:
            await letters.set_aside(self._log, consumer.service, consumer.lane, record.event, str(error))

    async def _submit(self, _):
        files = self._chance.choice(_EVIDENCE)
        key = str(len(self.runs) + len(self.deleted))  # so that ids, which break ties, are the same each time
        self.runs[await self._api.submit(Description(workload="w"), pack_of(files), key)] = files is not BROKEN

    async def _add(self, run_id):
        await self._services.add(run_id, files := self._chance.choice(_EVIDENCE))
        self.runs[run_id] |= files is not BROKEN

    async def _rediagnose(self, run_id):
        await self._api.rediagnose(run_id, None)

    async def _correct(self, run_id):
        culprits = [Culprit(host=self._chance.choice(("node01", "node06")))]
        await self._api.correct(VerdictCorrected(run_id=run_id, cause="link_failure", culprits=culprits), None)

    async def _pin(self, run_id):
        async with self._database.reading() as connection:
            row = await history.find_row(connection, run_id)
        if row:
            await self._api.pin(row, self._chance.random() < 0.7)

    async def _delete(self, run_id):
        await self._api.delete(run_id)
        del self.runs[run_id]
        self.deleted.append(run_id)

    async def _set_aside(self, _):
        self._refusals += 2

    async def _retry(self, _):
        async with self._database.reading() as connection:
            waiting = [letter for letter in await list_letters(connection, None, 100, None) if not letter.retrying]
        for letter in waiting:
            await self._api.retry(letter)
        return waiting
