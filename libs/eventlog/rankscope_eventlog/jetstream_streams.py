"""Creates streams with the right number of replicas, and tells how much room NATS has left for them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from nats.js import JetStreamContext, api
from nats.js.errors import APIError

from rankscope_eventlog.errors import CannotOpen

_CLUSTER_REPLICAS = 3
_NOT_CLUSTERED = 10074
_TOO_FEW_SERVERS = (10005, 10023)
_OVER_A_LIMIT = (10002, 10023, 10047)  # the account's, and the server's
_STORE_FAILED = 10077
_WAITS_FOR_SERVERS = 10  # of a second each: the servers of a cluster do not all start at once

logger = logging.getLogger(__name__)


async def create_replicated(create: Callable[[int], Awaitable[object]], replicas: int | None) -> None:
    """Calls `create` with the number asked for. If there is none: with 3 where NATS can place them, or else with 1."""
    for _ in range(_WAITS_FOR_SERVERS):
        try:
            await create(replicas or _CLUSTER_REPLICAS)
            return
        except APIError as error:
            if error.err_code == _NOT_CLUSTERED:
                if replicas:
                    raise _not_clustered(replicas) from error
                break
            if replicas or error.err_code not in _TOO_FEW_SERVERS:
                raise
        await asyncio.sleep(1)
    await create(1)


async def raise_replicas(jetstream: JetStreamContext, name: str, replicas: int | None) -> int:
    """Never lowers them. The stream's consumers follow it. Returns how many there are."""
    stream = await jetstream.stream_info(name)
    if not (stream.cluster and stream.cluster.name):  # NATS 2.9 would take the number, and make no copy
        if replicas and replicas > 1:
            raise _not_clustered(replicas)
        return 1
    present = stream.config.num_replicas or 1
    if replicas and replicas > present:
        await jetstream.update_stream(stream.config, num_replicas=replicas)
        return replicas
    if present == 1 and not replicas:
        logger.warning("the stream %s is on only one server of the NATS cluster; --nats-replicas 3 changes that", name)
    return present


def _not_clustered(replicas: int) -> CannotOpen:
    return CannotOpen(f"--nats-replicas {replicas} needs a NATS cluster, and this is a single server")


def lacks_room(error: APIError) -> bool:
    if error.err_code == _STORE_FAILED:  # whose description is that of any error of the store
        return any(words in (error.description or "") for words in ("no space left", "quota", "maximum bytes"))
    return error.err_code in _OVER_A_LIMIT


def room_in(account: api.AccountInfo, replicas: int) -> int | None:
    """NATS tells a client the limits of its account, and neither the server's own nor the size of the disk."""
    tier = (account.tiers or {}).get(f"R{replicas}") or account
    if tier.limits.max_storage <= 0:
        return None
    # Use is counted once for each replica. So is an account's limit, while a tier's is for one copy.
    limit = tier.limits.max_storage * (1 if tier is account else replicas)
    return max(0, limit - tier.storage) // replicas
