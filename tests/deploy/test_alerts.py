"""deploy/prometheus/alerts.yml, under the real promtool."""

import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from rankscope_advisor.council import alerts as council
from rankscope_advisor.council.case import all_notes
from rankscope_catalog.xids import XidAction, describe_xid
from rankscope_ingest.live.dcgm.scrape import FIELDS
from rankscope_schemas.causes import Cause

DEPLOY = Path(__file__).parents[2] / "deploy"
FILE = DEPLOY / "prometheus" / "alerts.yml"
RULES = [rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
SUGGESTED = {cause: notes.metric for cause, notes in all_notes().items() if notes.metric}
SUGGESTED |= {Cause.RANK_STALLED: council._STALLED, Cause.DATALOADER_BOTTLENECK: council._STARVED}
MINUTES = 60


def gpu(field, values, index=0, host='Hostname="n1"', more=""):
    """`values` are in promtool's notation, one a minute; a bare number lasts throughout."""
    name = f"DCGM_FI_{field}" if field.startswith("PROF") else f"DCGM_FI_DEV_{field}"
    return series(f'{name}{{instance="n1:9400",{host},gpu="{index}",modelName="H100"{more}}}', values)


def node(metric, values, labels='device="mlx5_0",port="1"'):
    return series(f'node_{metric}{{instance="n1:9100",{labels}}}', values)


def series(name, values):
    return {"series": name, "values": values if isinstance(values, str) else f"{values}x{MINUTES}"}


def step(before, after):
    return f"{before}x19 {after}x{MINUTES - 20}"


def xid(before, after, **labels):
    """As the exporter has it: the code is a label too, so a new code is a new series."""
    old = gpu("XID_ERRORS", f"{before}x19 stale", more=f',err_code="{before}"', **labels)
    new = gpu("XID_ERRORS", f"_x20 {after}x40", more=f',err_code="{after}"', **labels)
    return [gpu("GPU_TEMP", 60, **labels), old, new]


def clocks(mask, utilisation=99):
    return [gpu("SM_CLOCK", step(1980, 1200)), gpu("CLOCKS_EVENT_REASONS", step(0, mask)), gpu("GPU_UTIL", utilisation)]


def limits(*watts):
    return [gpu("ENFORCED_POWER_LIMIT", limit, index) for index, limit in enumerate(watts)]


def narrow(utilisation):
    return [gpu("PCIE_LINK_WIDTH", 4), gpu("PCIE_MAX_LINK_WIDTH", 16), gpu("GPU_UTIL", utilisation)]


def busy(tensor, sm):
    return [gpu("GPU_UTIL", 100), gpu("PROF_PIPE_TENSOR_ACTIVE", tensor), gpu("PROF_SM_ACTIVE", sm)]


def disk(free, readonly):
    values = {"avail_bytes": free, "size_bytes": 100, "readonly": readonly}
    return [node(f"filesystem_{name}", value, 'mountpoint="/data"') for name, value in values.items()]


def fabric_manager(values):
    return [node("systemd_unit_state", values, 'name="nvidia-fabricmanager.service",state="active"')]


def sending(bytes_per_s):
    sent = node("infiniband_port_data_transmitted_bytes_total", f"0+{60 * bytes_per_s}x{MINUTES}")
    return [sent, node("infiniband_rate_bytes_per_second", 100)]


class Case(NamedTuple):
    """`alert` fires on `fault`, and no other does. None ever fires on a look-alike."""

    alert: str
    fault: list
    look_alikes: dict[str, list]


RISING = f"0+3x{MINUTES}"
CASES = [
    Case("GpuStoppedAnswering", xid(0, 79), {
        "an old Xid": [gpu("GPU_TEMP", 60), gpu("XID_ERRORS", 79)],
        "an old Xid, as a pod takes the GPU": [gpu("GPU_TEMP", 60), gpu("XID_ERRORS", "79x19 stale"), gpu("XID_ERRORS", "_x20 79x40", more=',pod="train-0"')],
        "an old Xid, at the first scrape": [gpu("GPU_TEMP", "_x20 60x40"), gpu("XID_ERRORS", "_x20 79x40")],
        "an old Xid, after an outage": [gpu("GPU_TEMP", "60x9 stale _x15 60x34"), gpu("XID_ERRORS", "79x9 stale _x15 79x34")],
        "the clean-up after a kill": xid(0, 45),
    }),
    Case("GpuStoppedAnswering", xid(31, 119, host='hostname="n1"'), {}),
    Case("GpuStoppedAnswering", [gpu("GPU_TEMP", 60), gpu("XID_ERRORS", "_x20 79x40")], {}),
    Case("GpuMemoryXid", xid(0, 48), {"a contained error": xid(0, 94), "an application's bad address": xid(0, 31)}),
    Case("GpuNvlinkXid", xid(0, 74), {"a refused access to a peer": xid(0, 137)}),
    Case("GpuMissing", [gpu("GPU_TEMP", 60), gpu("GPU_TEMP", "60x19 stale", 1)], {
        "the exporter is down": [gpu("GPU_TEMP", "60x19 stale", index) for index in (0, 1)],
        "fewer MIG instances": [gpu("GPU_TEMP", 60, more=',GPU_I_ID="1"'), gpu("GPU_TEMP", "60x19 stale", more=',GPU_I_ID="2"')],
    }),
    Case("GpuUncorrectableMemoryError", [gpu("ECC_DBE_VOL_TOTAL", step(0, 1))], {"errors cleared by a reset": [gpu("ECC_DBE_VOL_TOTAL", step(2, 0))]}),
    Case("GpuUncorrectableMemoryError", [gpu("UNCORRECTABLE_REMAPPED_ROWS", step(2, 3))], {"rows remapped long ago": [gpu("UNCORRECTABLE_REMAPPED_ROWS", 2)]}),
    Case("GpuRowRemapFailed", [gpu("ROW_REMAP_FAILURE", 1)], {"rows remapped well": [gpu("ROW_REMAP_FAILURE", 0), gpu("CORRECTABLE_REMAPPED_ROWS", step(0, 1))]}),
    *(Case("GpuSlowedDown", clocks(mask), {}) for mask in (0x8, 0x40, 0x80)),
    Case("GpuSlowedDown", clocks(0x24), {
        "every harmless reason": clocks(0x117),
        "a thermal reason on a GPU that sleeps": clocks(0x21, utilisation=0),
        "a moment's heat": [gpu("CLOCKS_EVENT_REASONS", "0x19 32x2 0x37")],
    }),
    Case("GpuClockLow", clocks(0x2), {"idle clocks": clocks(0x1, utilisation=0), "the power cap": clocks(0x4)}),
    Case("GpuPowerLimitBelowPeers", limits(400, 700, 700, 700), {"a cap on the whole node": limits(400, 400, 400, 400)}),
    Case("GpuPcieLinkNarrow", narrow(99), {"an idle link": narrow(0)}),
    Case("GpuBusyWithoutProgress", busy(step(0.5, 0), step(0.9, 0.1)), {
        "work without tensor cores": busy(0, 0.9),
        "a dead sampler": busy(step(0.5, 0), step(0.9, 0)),
    }),
    Case("GpuUnderused", [gpu("GPU_UTIL", 40), gpu("FB_USED", 40000)], {
        "an idle notebook": [gpu("GPU_UTIL", 0), gpu("FB_USED", 40000)],
        "a job that starts": [gpu("GPU_UTIL", step(0, 98)), gpu("FB_USED", step(0, 40000))],
    }),
    Case("FabricManagerStopped", fabric_manager(step(1, 0)), {"no NVSwitch": fabric_manager(0), "a restart": fabric_manager("1x19 0 1x39")}),
    Case("HostUncorrectableMemoryError", [node("edac_uncorrectable_errors_total", step(0, 1), 'controller="0"')], {"an old error": [node("edac_uncorrectable_errors_total", 5, 'controller="0"')]}),
    Case("HostKilledForMemory", [node("vmstat_oom_kill", step(3, 4), 'job="node"')], {"old kills, and a reboot": [node("vmstat_oom_kill", step(3, 0), 'job="node"')]}),
    Case("DiskNearlyFull", disk(2, readonly=0), {"a mounted image": disk(0, readonly=1)}),
    Case("InfinibandLinkWentDown", [node("infiniband_link_downed_total", step(1, 2))], {"an old outage": [node("infiniband_link_downed_total", 7)]}),
    Case("InfinibandSymbolErrors", [node("infiniband_symbol_error_total", RISING)], {"one stray error": [node("infiniband_symbol_error_total", step(0, 1))]}),
    Case("RdmaAckTimeouts", [node("infiniband_local_ack_timeout_errors_total", RISING)], {"a peer that died": [node("infiniband_local_ack_timeout_errors_total", step(0, 56))]}),
    Case("InfinibandPortSaturated", sending(95), {"half its rate": sending(50)}),
]  # fmt: skip


def promtool(*arguments):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs promtool (Debian's package is prometheus)")
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def ever_fires(name, inputs, *alerts):
    fired = f'group by (alertname) (count_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))'
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    check = {"expr": fired, "eval_time": f"{MINUTES}m", "exp_samples": expected}
    return {"name": name, "interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def run_tests(folder, tests):
    suite = {"rule_files": [str(FILE)], "evaluation_interval": "2m", "tests": tests}
    (folder / "tests.yml").write_text(json.dumps(suite))
    promtool("test", "rules", folder / "tests.yml")


def metrics_in(expression):
    return set(re.findall(r"\b(?:DCGM|node)_\w+", expression))


def test_the_rules_and_the_councils_expressions_are_valid(tmp_path):
    rules = [{"alert": cause.value, "expr": expression} for cause, expression in SUGGESTED.items()]
    (tmp_path / "council.yml").write_text(json.dumps({"groups": [{"name": "council", "rules": rules}]}))
    promtool("check", "rules", "--lint-fatal", FILE, tmp_path / "council.yml")


def test_each_alert_fires_on_its_fault_and_none_on_a_look_alike(tmp_path):
    assert {case.alert for case in CASES if case.look_alikes} == set(ALERTS)
    tests = [ever_fires(case.alert, case.fault, case.alert) for case in CASES]
    tests += [ever_fires(name, inputs) for case in CASES for name, inputs in case.look_alikes.items()]
    run_tests(tmp_path, tests)


def test_an_xid_alert_names_its_host_under_either_label_and_ends(tmp_path):
    def test(label):
        labels = {"instance": "n1:9400", label: "n1", "gpu": "0", "xid": "79"} | ALERTS["GpuStoppedAnswering"]["labels"]
        firing = [{"exp_labels": labels, "exp_annotations": {"summary": "GPU 0 of n1 logged Xid 79."}}]
        checks = [
            {"eval_time": at, "alertname": "GpuStoppedAnswering", "exp_alerts": alerts}
            for at, alerts in (("22m", firing), ("32m", []))
        ]
        return {"interval": "1m", "input_series": xid(0, 79, host=f'{label}="n1"'), "alert_rule_test": checks}

    run_tests(tmp_path, [test("Hostname"), test("hostname")])


def test_the_councils_xid_alert_passes_over_a_stale_gauge(tmp_path):
    count = f"count({SUGGESTED[Cause.NVLINK_ERROR]})"
    checks = [
        {"expr": count, "eval_time": at, "exp_samples": samples}
        for at, samples in (("22m", [{"labels": "{}", "value": 1}]), ("32m", []))
    ]
    run_tests(
        tmp_path, [{"interval": "1m", "input_series": xid(0, 74, host='UUID="GPU-1"'), "promql_expr_test": checks}]
    )


def test_the_xids_are_the_catalogs_hardware_faults():
    alerted = {
        int(code): rule["labels"]["cause"]
        for rule in ALERTS.values()
        for codes in re.findall(r'xid=~"(.*?)"', rule["expr"])
        for code in codes.split("|")
    }
    assert alerted == {
        code: meaning.cause
        for code in range(1000)
        if (meaning := describe_xid(code)).cause
        and meaning.action not in (XidAction.IGNORE, XidAction.RESTART_APPLICATION)
    }


@pytest.mark.parametrize("cause", SUGGESTED)
def test_what_the_council_suggests_is_shipped(cause):
    shipped = " ".join(rule["expr"] for rule in ALERTS.values() if Cause(rule["labels"]["cause"]) is cause)
    assert metrics_in(SUGGESTED[cause]) <= metrics_in(shipped.replace("gpu:new_xid:present", RULES[0]["expr"]))


def test_the_labs_exporter_gives_what_the_alerts_and_the_collector_use():
    lines = (DEPLOY / "lab" / "telemetry" / "fields.csv").read_text().splitlines()
    rows = list(csv.reader(line for line in lines if line and not line.startswith("#")))
    fields = {field for field, _, _ in rows}
    assert {name for rule in RULES for name in metrics_in(rule["expr"]) if name.startswith("DCGM")} <= fields
    assert {FIELDS[field] for field in fields & FIELDS.keys()} == set(FIELDS.values())
