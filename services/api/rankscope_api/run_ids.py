"""A run's id follows from the key that it is submitted with, so that a repeated request names the same run."""

import uuid

from rankscope_schemas.events import RunSubmitted, derived_id


def submission_ids(idempotency_key: str) -> tuple[str, str]:
    """Of the `run.submitted` event, and of the run."""
    event_id = derived_id(RunSubmitted.TYPE, idempotency_key)
    return event_id, uuid.UUID(event_id).hex[-16:]
