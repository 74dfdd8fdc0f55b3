"""`rdma bandwidth`: the two ends tell each other their ports, and the client leads a test of each link in turn."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field

from rankscope_cluster.programs import Outcome
from rankscope_schemas.report import Model
from rankscope_tools.errors import ToolError
from rankscope_tools.rdma import perftest
from rankscope_tools.rdma.channel import Channel, accept, connect
from rankscope_tools.rdma.ends import End, pair_ports
from rankscope_tools.rdma.judging import judge
from rankscope_tools.rdma.model import Bandwidth, Link, Port, Status

_WORST_FIRST: tuple[Status, ...] = ("failed", "slow", "error", "ok")
_SET_UP_S = 30.0  # for one run beyond its duration: registering memory, connecting, retries that run out
_REPLY_S = perftest.START_S + 15


class _Test(Model):
    """The server looks the port up among its own, so no text from the network reaches a command."""

    port: str
    duration_s: int = Field(ge=1, le=3600)
    ipv6_gid: bool
    ipv6_address: bool


class _Request(Model):
    """Start a test; or the end, with a result or a problem; or, when empty, stop the test."""

    test: _Test | None = None
    result: Bandwidth | None = None
    problem: str | None = None


class _Reply(Model):
    has_failed: bool = False
    output: str = ""
    problem: str | None = None


@dataclass(frozen=True)
class Limits:
    tcp_port: int
    """For the talk. perftest takes the next one."""
    timeout_s: float
    duration_s: int = 5


def serve(own: End, host: str | None, limits: Limits) -> Bandwidth:
    with accept(host, limits.tcp_port, End, limits.timeout_s) as (channel, client):
        channel.send(own)
        _check(own, client)
        while not (request := channel.receive(_Request, _REPLY_S)).result:
            if not request.test or not (port := own.find(request.test.port)):
                raise ToolError(request.problem or "the client asked for a port that this host does not have")
            try:
                _serve_one(channel, port, request.test, limits)
            except ToolError as error:
                with suppress(ToolError):
                    channel.send(_Reply(problem=f"{own.host}: {error}"))
                raise
        return request.result


def _serve_one(channel: Channel, port: Port, test: _Test, limits: Limits) -> None:
    settings = perftest.Settings(limits.tcp_port + 1, test.duration_s, test.ipv6_gid, test.ipv6_address)
    with perftest.serving(port, settings) as server:
        channel.send(_Reply(has_failed=server.has_failed()))
        channel.receive(_Request, test.duration_s + _SET_UP_S + _REPLY_S)
        output = server.output()
    channel.send(_Reply(output=output))


def measure(own: End, host: str, limits: Limits, keep: Callable[[str], object]) -> Bandwidth:
    """`keep` is given perftest's raw output, link by link."""
    with connect(host, limits.tcp_port, limits.timeout_s) as channel:
        channel.send(own)
        server = channel.receive(End, _REPLY_S)
        _check(own, server)
        client = _Client(channel, own, server, limits, keep)
        try:
            links = [client.test(*labels) for labels in pair_ports(own, server)]
        except ToolError as error:
            with suppress(ToolError):
                channel.send(_Request(problem=str(error)))
            raise
        status = min((link.status for link in links), key=_WORST_FIRST.index)
        result = Bandwidth(status=status, client=own.host, server=server.host, links=links, notes=client.notes(links))
        with suppress(ToolError):  # the result stands without the server
            channel.send(_Request(result=result))
        return result


def _check(*ends: End) -> None:
    for end in ends:
        if end.problem or not end.wanted:
            raise ToolError(f"{end.host}: {end.problem or 'no port to test'}")


@dataclass(frozen=True)
class _Client:
    channel: Channel
    own: End
    server: End
    limits: Limits
    keep: Callable[[str], object]

    def test(self, own_label: str, server_label: str) -> Link:
        link = Link(client_port=own_label, server_port=server_label, status="failed")
        near, far = self.own.find(own_label), self.server.find(server_label)
        faults = [*_faults(self.own, own_label), *_faults(self.server, server_label)]
        if faults or not near or not far:
            return link.model_copy(update={"reason": " and ".join(faults)})
        if obstacle := _obstacle(near, far):
            return link.model_copy(update={"status": "error", "reason": obstacle})

        ipv6_gid = near.is_roce and None in (near.gid_index, far.gid_index)
        speak_ipv6 = self.own.connects_over_ipv6 and self.server.connects_over_ipv6
        by_rdma = (far.ipv6_address if speak_ipv6 else None) if ipv6_gid else near.address and far.address
        address = by_rdma or self.channel.peer
        if address.version == 6 and not speak_ipv6:
            reason = "this ib_write_bw cannot connect over IPv6; install a newer perftest, or name the server by IPv4"
            return link.model_copy(update={"status": "error", "reason": reason})

        duration_s, ipv6_address = self.limits.duration_s, address.version == 6
        test = _Test(port=far.label, duration_s=duration_s, ipv6_gid=ipv6_gid, ipv6_address=ipv6_address)
        outcome = Outcome("failed")
        if not self._ask(_Request(test=test)).has_failed:
            settings = perftest.Settings(self.limits.tcp_port + 1, duration_s, ipv6_gid, ipv6_address)
            limit_s = duration_s + min(_SET_UP_S, self.limits.timeout_s)
            outcome = perftest.run_client(near, settings, str(address), limit_s)
            self.keep(outcome.stdout + outcome.stderr)
        server_output = self._ask(_Request()).output
        rate = min(near.rate_gbits_s, far.rate_gbits_s) if near.rate_gbits_s and far.rate_gbits_s else None
        judgement = judge(outcome, server_output, rate)
        if judgement.status in ("failed", "error"):
            self.keep(server_output)
        return link.model_copy(update={**judgement._asdict(), "address": str(address), "rate_gbits_s": rate})

    def notes(self, links: list[Link]) -> list[str]:
        notes = []
        for link in links:
            near, far = self.own.find(link.client_port), self.server.find(link.server_port)
            if not (near and far and link.address):
                continue
            if link.address not in (str(far.address), str(far.ipv6_address)):
                notes.append(
                    f"Where the ports have no address that ib_write_bw can use, the ends met over {link.address}. "
                    "The data still went over the RDMA ports."
                )
            if link.rate_gbits_s and near.rate_gbits_s != far.rate_gbits_s:
                notes.append(
                    f"{near.label} runs at {near.rate_gbits_s:g} Gb/s on {self.own.host}, but {far.label} at "
                    f"{far.rate_gbits_s:g} on {self.server.host}. It is judged against the slower; check that port."
                )
        if self.own.host == self.server.host:
            notes.append("Both ends have one host name. Within a host, the data may never reach a cable.")
        return list(dict.fromkeys(notes))

    def _ask(self, request: _Request) -> _Reply:
        self.channel.send(request)
        reply = self.channel.receive(_Reply, _REPLY_S)
        if reply.problem:
            raise ToolError(reply.problem)
        return reply


def _faults(end: End, label: str) -> Iterator[str]:
    if not (port := end.find(label)):
        yield f"there is no {label} on {end.host}"
    elif not port.is_active:
        yield f"the port is {port.state or 'unreadable'} on {end.host}"


def _obstacle(near: Port, far: Port) -> str | None:
    if near.link_layer != far.link_layer:
        return f"one end is {near.link_layer} and the other {far.link_layer}; pair the ports with --device"
    if near.is_roce and all(None in (near.gid_for(ipv6), far.gid_for(ipv6)) for ipv6 in (False, True)):
        return "the ends do not both have a RoCE v2 GID for IPv4, or both for IPv6; see `rankscope rdma env` on each"
    return None
