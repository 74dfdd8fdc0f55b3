"""--annotate-stragglers, against a real kube-apiserver."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from rankscope_schemas.probe import STRAGGLER_ANNOTATION, ProbedNode, ProbeResult, StragglerAnnotation
from rankscope_tools.probe import annotating
from tests.servers import free_port
from tests.tools.probe.probes import ProbeServer, faults, node_file, run

pytest_plugins = ["tests.kubernetes"]

OLD = {"measured_at": "2026-01-01T00:00:00Z", "summary": "old", "time_s": 1, "reference_s": 0.1}
REAL, DRILL, LATER = (json.dumps(OLD | more) for more in ({"simulated": False}, {"simulated": True}, {"version": 2}))


@pytest.fixture(scope="module")
def least_rights(cluster):
    return cluster.kubeconfig_that_may(["get", "patch"], "nodes")


@pytest.fixture(autouse=True)
def environment(monkeypatch, least_rights):
    monkeypatch.setenv("KUBECONFIG", str(least_rights))
    monkeypatch.setenv("no_proxy", "*")


def add_node(cluster, value=None):
    name = f"gpu-{uuid.uuid4().hex}"
    cluster.add_node(name, annotations={"other": "kept"} | ({STRAGGLER_ANNOTATION: value} if value else {}))
    return name


def annotation(cluster, name):
    annotations = cluster.node(name)["metadata"]["annotations"]
    assert annotations["other"] == "kept"
    return annotations.get(STRAGGLER_ANNOTATION)


def annotate(*names, status="straggler", compared=True, simulated=False):
    fields = {"status": status, "compared": compared, "simulated": simulated, "time_s": 1, "reference_s": 0.1}
    nodes = [ProbedNode(name=name, address="h:1", summary="new", **fields) for name in names]
    run = {"mode": "direct", "payload_bytes": 1, "iterations": 1, "links": [], "links_tested": 0, "notes": []}
    result = ProbeResult(measured_at=datetime.now(UTC), nodes=nodes, **run)
    return [remark.text for remark in annotating.annotate(result) if remark.failed]


def test_a_drill_is_written_and_cleared_and_a_dead_api_loses_no_measurement(cluster, least_rights, tmp_path):
    sound, drilled = add_node(cluster), add_node(cluster)
    with ProbeServer(tmp_path / "log", "--port", 0) as server:
        nodes = node_file(tmp_path / "nodes.yaml", {sound: server.address, drilled: server.address})
        options = ("--annotate-stragglers", "--format", "json", "--payload", "1KiB", "--iterations", 1)

        done = run(nodes, *options, "--simulate-fault", drilled)
        value = StragglerAnnotation.model_validate_json(annotation(cluster, drilled))
        assert (done.returncode, value.simulated, annotation(cluster, sound)) == (1, True, None)
        assert value.measured_at == ProbeResult.model_validate_json(done.stdout).measured_at

        assert (run(nodes, *options).returncode, annotation(cluster, drilled)) == (0, None)

        dead = tmp_path / "kubeconfig"
        dead.write_text(least_rights.read_text().replace(cluster.url, f"https://127.0.0.1:{free_port()}"))
        done = run(nodes, *options, KUBECONFIG=dead)
        assert (done.returncode, faults(json.loads(done.stdout))) == (2, {})
        assert done.stderr.startswith(
            "rankscope: the annotations of 2 nodes were not updated: cannot use the Kubernetes API"
        )


@pytest.mark.parametrize(
    ("before", "finding", "after"),
    [
        (None, {}, "new"),
        (REAL, {}, "new"),
        (DRILL, {}, "new"),
        (REAL, {"simulated": True}, "old"),
        (LATER, {"simulated": True}, "old"),
        (REAL, {"status": "ok"}, None),
        (REAL, {"status": "ok", "compared": False}, "old"),
        (DRILL, {"status": "ok", "compared": False}, None),
        (REAL, {"status": "unreachable", "compared": False}, "old"),
    ],
)
def test_what_becomes_of_an_annotation(cluster, before, finding, after):
    name = add_node(cluster, before)
    assert annotate(name, **finding) == []
    value = annotation(cluster, name)
    assert (value and json.loads(value)["summary"]) == after


def test_a_real_finding_that_comes_in_between_outlives_a_drill(cluster, monkeypatch):
    name, patch = add_node(cluster), annotating.Client.patch

    def patch_too_late(*arguments, **options):
        monkeypatch.setattr(annotating.Client, "patch", patch)
        assert annotate(name) == []
        return patch(*arguments, **options)

    monkeypatch.setattr(annotating.Client, "patch", patch_too_late)
    assert annotate(name, simulated=True) == []
    assert json.loads(annotation(cluster, name))["simulated"] is False


def test_a_missing_node_stops_no_other(cluster):
    name = add_node(cluster)
    [failure] = annotate("absent", name)
    assert "no Node named absent" in failure
    assert annotation(cluster, name)


def test_a_refusal_names_the_rights_that_are_needed(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig_that_may(["get"], "nodes")))
    [failure] = annotate(add_node(cluster))
    assert "403" in failure
    assert "needs get and patch" in failure


def test_a_missing_kubeconfig_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    [failure] = annotate("gpu1")
    assert "absent not found" in failure
