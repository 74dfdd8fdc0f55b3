"""Against a real Prometheus, back-filled. Each case has a day of its own in May 2026, and the example job's log."""

import base64
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from rankscope.offline import report_on
from rankscope_ingest.live.prometheus.client import Series, connect
from rankscope_ingest.live.prometheus.errors import NoSeries
from rankscope_ingest.live.prometheus.exposition import Exposition
from rankscope_ingest.live.prometheus.fetching import fetch
from rankscope_ingest.live.prometheus.hosts import Hosts
from rankscope_ingest.live.prometheus.hours import is_confirmed
from rankscope_ingest.live.prometheus.scope import Scope, scope_of
from rankscope_schemas.moments import ASSUMED_HOURS_FOLDER
from rankscope_schemas.report import JobSummary
from tests.server.calls import CHATTER, EXAMPLE, Api
from tests.servers import Process, Rankscope, free_port
from tests.viewing import assert_every_quote_opens

LOG = (EXAMPLE / "slurm-7310.out").read_text()  # its last step is at 14:03:07, and it ends at 14:13:23
BUSES = ("19", "3B", "4C", "5D")
BROKE, BUSY_ALL_DAY, ELSEWHERE, HOT_EARLIER = 12, 15, 18, 21
NOW = datetime(2026, 6, 1, tzinfo=UTC)


def at(day, time):
    return int(datetime.fromisoformat(f"2026-05-{day}T{time}+00:00").timestamp())


def failed_log(day):
    return LOG.replace("05-12", f"05-{day}").replace("E512", f"E5{day}").replace("0512", f"05{day}")


def finished_log(day):
    steps = (
        f" [2026-05-{day} 14:{n:02}:00] iteration {n * 20:8}/     260 | elapsed time per iteration (ms): 3000.0 |\n"
        for n in range(1, 14)
    )
    return "".join([*LOG.splitlines(keepends=True)[:10], *steps])


def gpus(start_s, end_s, **metrics):
    """node06 is known by its exporter's address alone, and node07 by a label beside its exporter's pod."""
    targets = {
        "node06": 'Hostname="3f2a9c1b7d40",instance="192.0.2.6:9400"',
        "node07": 'Hostname="dcgm-exporter-x7k2p",node="NODE07.lab.example"',
        "node070": 'Hostname="node070"',
    }
    for at_s in range(start_s, end_s, 30):
        yield "node_uname_info", 'instance="192.0.2.6:9100",nodename="node06"', 1, at_s
        for cpu, mode in ((0, "idle"), (1, "idle"), (0, "user"), (1, "user")):
            yield "node_cpu_seconds_total", f'instance="node07:9100",cpu="{cpu}",mode="{mode}"', at_s / 2, at_s
        for device in ("eth0", "veth12"):
            yield "node_network_carrier", f'instance="192.0.2.6:9100",device="{device}"', 1, at_s
        for host, target in targets.items():
            for gpu, bus in enumerate(BUSES):
                labels = f'{target},gpu="{gpu}",UUID="GPU-{host}-{gpu}",pci_bus_id="00000000:{bus}:00.0"'
                for name, value in metrics.items():
                    yield f"DCGM_FI_DEV_{name}", labels, value((host, gpu), at_s), at_s


def history():
    def busy_until(end_s):
        return lambda _, at_s: 97 * (at_s < end_s)

    def from_then(start_s, value, end_s=2**40):
        return lambda gpu, at_s: value * (gpu in (("node07", 2), ("node070", 0)) and start_s <= at_s < end_s)

    def hour_of(day, time="14:00"):
        return at(day, time), at(day, time) + 1800

    yield from gpus(
        *hour_of(BROKE),
        GPU_UTIL=busy_until(at(BROKE, "14:13:30")),
        ECC_DBE_VOL_TOTAL=from_then(at(BROKE, "14:03:20"), 2),
    )
    hot = from_then(0, 0x40)
    yield from gpus(*hour_of(BUSY_ALL_DAY), GPU_UTIL=busy_until(2**40), CLOCKS_EVENT_REASONS=hot)
    # The job logged in UTC-4, so 14:00 UTC is another job's time.
    yield from gpus(*hour_of(ELSEWHERE), GPU_UTIL=busy_until(2**40), CLOCKS_EVENT_REASONS=hot)
    yield from gpus(
        *hour_of(ELSEWHERE, "18:00"),
        GPU_UTIL=busy_until(at(ELSEWHERE, "18:13:30")),
        CLOCKS_EVENT_REASONS=lambda gpu, _: 0x40 * (gpu == ("node06", 1)),
    )
    earlier = from_then(0, 0x40, at(HOT_EARLIER, "14:01"))
    yield from gpus(
        *hour_of(HOT_EARLIER, "13:50"), GPU_UTIL=busy_until(at(HOT_EARLIER, "14:13:30")), CLOCKS_EVENT_REASONS=earlier
    )


def serve(folder, samples):
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's package prometheus")
    (folder / "old.om").write_text(
        "".join(f"{name}{{{labels}}} {value} {at_s}\n" for name, labels, value, at_s in samples) + "# EOF\n"
    )
    (folder / "empty.yml").write_text("{}")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=500h", "old.om", "data"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=empty.yml", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y"]

    def ready():
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success

    with Process(["prometheus", *options, f"--web.listen-address={address}"], folder / "log", cwd=folder) as process:
        process.wait_for(ready)
        yield f"http://{address}"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("prometheus"), history())


def diagnose(log, url, zone="UTC"):
    command = [sys.executable, "-m", "rankscope", "diagnose", "-", "--format", "json", "--prometheus", url]
    done = subprocess.run(command, input=log, capture_output=True, text=True, env=os.environ | {"TZ": zone})
    assert done.returncode != 2, done.stderr
    return json.loads(done.stdout)["verdict"], done.stderr


def blamed(verdict):
    return verdict["cause"], verdict["confidence"], [(one["host"], one["gpu"]) for one in verdict["culprits"]]


def test_series_change_the_verdict_to_the_gpu_that_broke(prometheus):
    assert report_on([EXAMPLE / "slurm-7310.out"]).verdict.cause == "rank_stalled"
    verdict, said = diagnose(LOG, prometheus)
    assert blamed(verdict) == ("gpu_memory_error", "high", [("node07", 2)])
    assert verdict["evidence"][0]["file"] == "prometheus/dcgm.prom"
    assert "GPU series of 2 and node series of 2 of 2 hosts" in said and "so UTC is assumed" in said


def test_the_hours_of_another_job_blame_nothing_and_the_right_zone_finds_the_gpu(prometheus):
    verdict, said = diagnose(finished_log(ELSEWHERE), prometheus)
    assert verdict["cause"] == "healthy" and "Their load fits UTC-04:00" in said
    verdict, _ = diagnose(finished_log(ELSEWHERE), prometheus, zone="EDT4")
    assert blamed(verdict) == ("gpu_throttled", "high", [("node06", 1)])


def test_hours_that_nothing_confirms_give_no_confidence(prometheus):
    verdict, _ = diagnose(finished_log(BUSY_ALL_DAY), prometheus)
    assert blamed(verdict) == ("gpu_throttled", "low", [("node07", 2)])
    assert "may be of other hours" in verdict["summary"]


def test_assumed_hours_alone_never_give_the_confidence_that_holds_a_node(prometheus, tmp_path):
    folder = tmp_path / ASSUMED_HOURS_FOLDER
    folder.mkdir()
    fetched(prometheus, BROKE, folder)
    (tmp_path / "job.log").write_text(LOG)
    verdict = report_on([tmp_path]).verdict.model_dump()
    assert blamed(verdict) == ("gpu_memory_error", "medium", [("node07", 2)])
    assert "may be of other hours" in verdict["summary"]
    xid = "[Tue May 12 14:03:20 2026] NVRM: Xid (PCI:0000:4c:00): 48, An uncorrectable double bit error (DBE) has been"
    (tmp_path / "node07").mkdir()
    (tmp_path / "node07" / "dmesg.txt").write_text(f"{xid} detected on GPU in the framebuffer at partition 0.\n")
    assert blamed(report_on([tmp_path]).verdict.model_dump()) == ("gpu_memory_error", "high", [("node07", 2)])


@pytest.mark.parametrize(("period_s", "confirmed"), [(1800, False), (86_400, True)])
def test_gpus_that_often_fall_idle_confirm_no_zone(period_s, confirmed):
    end_s = at(BROKE, "14:13")
    load = {end_s + after_s: 97 * (after_s % period_s >= 300) for after_s in range(-50_000 // 60 * 60, 50_000, 60)}
    assert is_confirmed(Scope(("node07",), 0, end_s - 600, end_s, 0), JobSummary(), load) is confirmed


def fetched(url, day, folder, hosts=("node06", "node07")):
    return fetch(url, Scope(hosts, 0, at(day, "14:01"), at(day, "14:13"), None), JobSummary(), NOW, folder)


def test_only_the_jobs_hosts_hours_and_real_devices_are_fetched(prometheus, tmp_path):
    dcgm, node = (source.path.read_text() for source in fetched(prometheus, HOT_EARLIER, tmp_path).sources)
    assert "CLOCKS_EVENT_REASONS" in dcgm and "} 64 " not in dcgm and "node070" not in dcgm
    assert 'node_network_carrier{node="node06",device="eth0"} 1 ' in node and "veth" not in node
    assert f'node_cpu_seconds_total{{node="node07",mode="idle"}} {at(HOT_EARLIER, "14:13")} ' in node


def test_a_name_is_never_a_pattern_or_a_query(prometheus, tmp_path):
    names = ("node0+7", "node0[67]", 'x"} or {gpu=~"2', "x\\", "x)|(node07")
    with connect(prometheus) as client:
        for asked, count in ((names, 0), ((*names, "node07"), 4)):
            query = Hosts(asked).query(["DCGM_FI_DEV_GPU_UTIL"], 60)
            assert len(client.over(query, at(BROKE, "14:01"), at(BROKE, "14:05"), 60)) == count
    with pytest.raises(NoSeries, match="no series matches node99 from 2026-05-12 14:01 to"):
        fetched(prometheus, BROKE, tmp_path, ("node99",))


def test_a_whole_day_stays_within_the_limit_on_points(prometheus, tmp_path):
    scope = Scope(("node07",), 0, at(BROKE - 1, "14:13"), at(BROKE, "14:13"), 0)
    lines = fetch(prometheus, scope, JobSummary(), NOW, tmp_path).sources[0].path.read_text().splitlines()
    first_error = next(line for line in lines if "ECC" in line and "} 2 " in line)
    assert 0 <= int(first_error.split()[-1]) / 1000 - at(BROKE, "14:03:30") <= 15


def test_hosts_of_one_name_are_not_mixed_up():
    assert Hosts(["node07.a.example"]).owner({"instance": "node07.b.example:9400"}) is None
    assert Hosts(["node07.a.example"]).owner({"Hostname": "node07"}) == "node07.a.example"
    exposition = Exposition()
    for uuid in ("GPU-a", "GPU-b"):
        exposition.add("node07", Series({"__name__": "DCGM_FI_DEV_GPU_TEMP", "gpu": "0", "UUID": uuid}, {1: 90}))
    assert exposition.drop_ambiguous_hosts() == ["node07"] and not exposition.hosts_with("DCGM_")


def test_the_scope_of_a_job():
    report = report_on([EXAMPLE])

    def scope(**changes):
        return scope_of(
            report.model_copy(update={"job": report.job.model_copy(update={"utc_offset_s": 0} | changes)}), NOW
        )

    assert scope(utc_offset_s=3600).end_s == at(BROKE, "13:13:23")
    yearless = scope(started_at="--10-01T10:00:00", ended_at="--10-01T11:00:00")
    assert datetime.fromtimestamp(yearless.end_s, UTC).year == 2025
    large = scope(hosts=[*(f"gpu{n}" for n in range(3000)), "node07"])
    assert (large.hosts[0], len(large.hosts), large.hosts_left_out) == ("node07", 2048, 953)
    refusals = {
        "no host": {"hosts": ["localhost"]},
        "no time": {"ended_at": None},
        "future": {"ended_at": "2026-06-01T02:00:00"},
    }
    for reason, changes in refusals.items():
        with pytest.raises(NoSeries, match=reason):
            scope(**changes)


def test_credentials_are_sent_and_never_shown(tmp_path):
    seen = []

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path, self.headers["Authorization"]))
            self.send_response(401 if len(seen) == 1 else 200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        url = f"http://me:s3cr3t@127.0.0.1:{server.server_port}/prom/?key=s3cr3t"
        for reason in ("answered 401", "does not answer like Prometheus"):
            threading.Thread(target=server.handle_request).start()
            with pytest.raises(NoSeries, match=reason) as refused:
                fetched(url, BROKE, tmp_path)
            assert "s3cr3t" not in str(refused.value)
    assert seen[0] == ("/prom/api/v1/query_range?key=s3cr3t", f"Basic {base64.b64encode(b'me:s3cr3t').decode()}")
    verdict, said = diagnose(LOG, url)
    assert verdict["cause"] == "rank_stalled" and "cannot be reached" in said and "s3cr3t" not in said


def test_a_server_fetches_once_and_again_only_for_wider_evidence(prometheus, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    with Rankscope(tmp_path, "--prometheus", prometheus) as server, Api(server.ready().url) as api:

        def at_revision(revision):
            return server.wait_for(lambda: (run := api.ended(run_id))["revision"] >= revision and run)

        simulated = api.simulated("healthy", gpus=8)
        run_id = api.diagnosed({"slurm-7310.out": LOG})["id"]
        assert blamed(at_revision(2)["verdict"]) == ("gpu_memory_error", "high", [("node07", 2)])
        api.diagnosed(CHATTER, to=run_id)
        later = LOG.splitlines()[-1].replace("14:13:23", "14:14:00")
        api.diagnosed({"slurm-7310.err": later}, to=run_id)
        files = [(one["file"], *one["formats"]) for one in at_revision(5)["inputs"] if "prom" in one["file"]]
        assert files == [("prometheus/dcgm.prom", "dcgm-exporter"), ("prometheus/node-exporter.prom", "node-exporter")]
        assert_every_quote_opens(api, api.ended(run_id))
        unknown = api.diagnosed({"job.log": failed_log(25)})
        server.wait_for(lambda: f"run {unknown['id']}: nothing from Prometheus: no series matches" in server.output)
        assert (api.ended(run_id)["revision"], api.ended(unknown["id"])["status"]) == (5, "done")
    assert server.output.count(f"{run_id}: from Prometheus") == 2
    assert f"run {simulated['id']}:" not in server.output


@pytest.mark.drill
def test_one_hot_gpu_among_two_thousand_hosts(tmp_path):
    def samples():
        for host in range(2048):
            for gpu in range(8):
                for name, value in (("GPU_UTIL", 97), ("CLOCKS_EVENT_REASONS", 0x40 * ((host, gpu) == (1999, 5)))):
                    for at_s in range(at(BROKE, "14:00"), at(BROKE, "14:15"), 60):
                        yield f"DCGM_FI_DEV_{name}", f'Hostname="gpu{host:04}",gpu="{gpu}"', value, at_s

    joins = (
        f"gpu{n:04}:1:2 [0] NCCL INFO comm 0x1 rank {n} nranks 16384 cudaDev 0 nvmlDev 0 busId 19000 - Init COMPLETE\n"
        for n in range(2048)
    )
    log = "".join([*joins, *finished_log(BROKE).splitlines(keepends=True)[10:]]).replace(":00] ", ":00Z] ")
    for url in serve(tmp_path, samples()):
        verdict, said = diagnose(log, url)
    assert "GPU series of 2,048" in said
    assert blamed(verdict) == ("gpu_throttled", "high", [("gpu1999", 5)])
