"""Reads a request for a simulated run, and refuses an impossible one before it becomes a run."""

import asyncio

from fastapi import Request
from pydantic import ConfigDict, ValidationError, model_validator

from rankscope_api.forms import Description
from rankscope_api.problems import Problem, invalid
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.errors import ImpossibleRequest
from rankscope_simulator.simulate import check

# Room for a cluster of a few thousand nodes. The request travels inside events, which NATS limits to 1 MiB.
_MOST_BYTES = 256 * 1024


class SimulationRequest(Description):
    model_config = ConfigDict(extra="forbid")

    simulate: Simulation

    @model_validator(mode="before")
    @classmethod
    def _leave_out_nulls(cls, body: object) -> object:
        """A script may well send every key, with null for those that it does not set."""
        if not isinstance(body, dict):
            return body
        given = {key: value for key, value in body.items() if value is not None}
        if isinstance(simulate := given.get("simulate"), dict):
            given["simulate"] = {key: value for key, value in simulate.items() if value is not None}
        return given


def simulation_schema() -> dict[str, object]:
    """For OpenAPI, where a reference to a schema inside a route would lead nowhere."""
    schema = SimulationRequest.model_json_schema()
    schema["properties"]["simulate"] = schema.pop("$defs")[Simulation.__name__]
    return schema


async def receive_simulation(request: Request) -> SimulationRequest:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise Problem(413, f"a JSON body may take {_MOST_BYTES:,} bytes")
    try:
        wanted = SimulationRequest.model_validate_json(body)
        await asyncio.to_thread(check, wanted.simulate)
    except ValidationError as error:
        raise invalid(error.errors()) from error
    except ImpossibleRequest as error:
        raise Problem(422, str(error)) from error
    return wanted.model_copy(update={"name": wanted.name or wanted.simulate.scenario})  # or lists show only its id
