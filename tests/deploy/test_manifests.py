"""Every manifest against a real API server, as a dry run. No pod runs here."""

import json
import subprocess
from importlib.metadata import version

import pytest
import yaml
from typer.main import get_command

from rankscope.cli import app
from rankscope.server import process
from rankscope_ingest.live.kubernetes import exporters
from tests.deploy.manifests import DEPLOY, KUSTOMIZATIONS, built, container_of, pod_of, workloads
from tests.shipped_rbac import NAMESPACE, apply_shipped_rbac, kubectl

pytest_plugins = ["tests.kubernetes"]

WATCH = "list watch"
RIGHTS = {
    "rankscope-guardian": {"/nodes": f"get {WATCH} patch"},
    "rankscope-collector": {"/pods/log": "get"}
    | dict.fromkeys(("/pods", "/events", "batch/jobs", "jobset.x-k8s.io/jobsets", "kubeflow.org/pytorchjobs"), WATCH),
    "rankscope-probe": {"/nodes": "get patch"},
}
ACCOUNTS = {"collector": "rankscope-collector", "guardian": "rankscope-guardian", "prober": "rankscope-probe"}
PRIVILEGED = {"dcgm-exporter", "network-fault"}


@pytest.fixture(scope="module")
def secret():
    script = DEPLOY / "kubernetes/components/stores/new-secret.sh"
    return yaml.safe_load(subprocess.run([script], capture_output=True, check=True).stdout)


@pytest.fixture(scope="module")
def objects():
    """Each once, though an overlay repeats its base."""
    prober = yaml.safe_load((DEPLOY / "lab/probe/job.yaml").read_text())
    prober["metadata"] = {"name": "prober", "namespace": prober["metadata"]["namespace"]}
    every = [*(one for folder in KUSTOMIZATIONS for one in built(folder)), prober]
    return list({json.dumps(one): one for one in every}.values())


@pytest.fixture(scope="module")
def prepared(cluster):
    """With what a dry run needs to be there: the namespaces, and the account that a controller would make."""
    apply_shipped_rbac(cluster)
    cluster.create("/api/v1/namespaces", *built("lab/namespace"))
    for namespace in (NAMESPACE, "rankscope-lab"):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        assert cluster.api.post(path, json={"metadata": {"name": "default"}}).status_code in (201, 409)
    return cluster


def dry_run(cluster, objects):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=name", "--filename=-"]
    return kubectl(cluster, "apply", *options, stdin=yaml.safe_dump_all(objects)).stdout.split()


def admit(cluster, workload, namespace):
    """Pod Security only warns of a template. It refuses a Pod."""
    claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", ())]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    spec = pod_of(workload) | {"volumes": pod_of(workload).get("volumes", []) + volumes}
    pod = {"metadata": {"generateName": "admitted-"}, "spec": spec}
    return cluster.api.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict", json=pod)


def test_every_manifest_passes_a_strict_dry_run(prepared, objects, secret):
    assert len(dry_run(prepared, [*objects, secret])) == len(objects) + 1


def test_the_dry_run_would_refuse_a_misspelt_field(prepared):
    [daemons] = workloads(built("lab/probe"))
    with pytest.raises(AssertionError, match=r"unknown field.*minReadySecond"):
        dry_run(prepared, [daemons | {"spec": daemons["spec"] | {"minReadySecond": 1}}])


def test_no_manifest_is_left_out_of_the_dry_run():
    named = {DEPLOY / "lab/probe/job.yaml"}
    for path in DEPLOY.rglob("kustomization.yaml"):
        listed = yaml.safe_load(path.read_text())
        names = [*listed.get("resources", ()), *(patch.get("path", ".") for patch in listed.get("patches", ()))]
        named |= {path.parent / name for name in names}
        named |= {(path.parent / name / path.name).resolve() for name in listed.get("components", ())}
    assert set(DEPLOY.rglob("*.yaml")) - named == {DEPLOY / folder / "kustomization.yaml" for folder in KUSTOMIZATIONS}


def test_pods_are_admitted_and_all_but_two_are_restricted(prepared, objects):
    for workload in workloads(objects):
        answer = admit(prepared, workload, NAMESPACE)
        if workload["metadata"]["name"] in PRIVILEGED:
            assert 'violates PodSecurity \\"restricted' in answer.text
            answer = admit(prepared, workload, workload["metadata"]["namespace"])
        else:
            [container] = pod_of(workload)["containers"]
            assert container["securityContext"]["readOnlyRootFilesystem"]
        assert answer.is_success, answer.text


def test_pods_have_bounds_and_only_the_token_that_they_need(objects):
    for workload in workloads(objects):
        name, pod = workload["metadata"]["name"], pod_of(workload)
        [container] = pod["containers"]
        assert pod.get("serviceAccountName") == ACCOUNTS.get(name)
        assert pod.get("automountServiceAccountToken", True) == (name in ACCOUNTS)
        assert pod["enableServiceLinks"] is False
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert "memory" in container["resources"]["limits"]
        assert workload["kind"] == "Job" or "readinessProbe" in container


@pytest.mark.parametrize("account", RIGHTS)
@pytest.mark.parametrize("namespace", ["default", "kube-system", NAMESPACE])
def test_an_account_can_do_what_is_listed_and_no_more(prepared, account, namespace):
    def rights(name):
        review = prepared.api.post(
            "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
            json={"spec": {"namespace": namespace}},
            headers={"Authorization": f"Bearer {prepared.token_of(name, NAMESPACE)}"},
        )
        return {
            (f"{group}/{resource}", verb)
            for rule in review.raise_for_status().json()["status"]["resourceRules"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }

    listed = {(resource, verb) for resource, verbs in RIGHTS[account].items() for verb in verbs.split()}
    if (account, namespace) == ("rankscope-guardian", "default"):
        listed.add(("/events", "create"))
    assert rights(account) - rights("default") == listed


def test_rights_come_from_the_rbac_folder_alone(objects):
    assert [one for one in objects if "rbac" in one["apiVersion"] and one not in built("kubernetes/rbac")] == []


def test_selectors_find_their_pods(objects):
    def chosen(labels):
        every = {one["metadata"]["name"]: one["spec"]["template"].get("metadata", {}) for one in workloads(objects)}
        return {name for name, pod in every.items() if labels.items() <= pod.get("labels", {}).items()}

    services = {"api", "ingest", "collector", "diagnose", "advisor", "guardian"}
    let_in = {}
    for one in objects:
        name = one["metadata"]["name"]
        if one["kind"] == "Service":
            assert chosen(one["spec"]["selector"]) == {name}
        if one["kind"] == "NetworkPolicy":
            assert chosen(one["spec"]["podSelector"]["matchLabels"]) == {name}
            let_in[name] = chosen(one["spec"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"])
    assert let_in == {"nats": services, "postgres": services, "probe": {"prober"}}


def test_the_command_line_takes_every_containers_arguments(objects, secret, monkeypatch):
    started, command = [], get_command(app)
    monkeypatch.setattr(process, "run", started.append)
    containers = [container for one in workloads(objects) for container in pod_of(one)["containers"]]
    for container in (one for one in containers if one["name"] == "rankscope"):
        assert container["image"] == f"rankscope:{version('rankscope')}"
        group, name, *options = container["args"]
        if group == "probe":
            command.commands[group].commands[name].make_context(name, options)
            continue
        with monkeypatch.context() as patch:
            for variable in container["env"]:
                source = variable.get("valueFrom", {}).get("secretKeyRef")
                if source and not source.get("optional"):
                    patch.setenv(variable["name"], secret["stringData"][source["key"]])
            assert not command.main(container["args"], standalone_mode=False)
        assert not started[-1].must_stay_local
        assert started[-1].listening_port == container["ports"][0]["containerPort"]
    assert sorted(one.role for one in started if not one.policy.enforce) == [
        "advisor", "api", "diagnose", "guardian", "ingest", "ingest", "ingest",
    ]  # fmt: skip
    assert [bool(one.token) for one in started if one.role == "api"] == [True]
    collectors = [one.collecting for one in started if one.collecting.kubernetes]
    assert sorted(bool(one.exporter_namespaces) for one in collectors) == [False, True]  # the base's, and to enforce


def test_the_collector_would_find_the_labs_exporter():
    [daemons] = workloads(built("lab/telemetry"))
    pod = daemons["spec"]["template"]
    assert pod["metadata"]["labels"]["app"] in exporters._NAMES
    running = {
        "metadata": {"creationTimestamp": "", "namespace": daemons["metadata"]["namespace"]},
        "spec": pod["spec"] | {"nodeName": "gpu1"},
        "status": {"podIP": "192.0.2.1"},
    }
    arguments = container_of("kubernetes/overlays/enforcing", "collector")["args"]
    trusted = [one.partition("=")[2] for one in arguments if one.startswith("--exporter-namespace=")]
    assert trusted and "default" not in trusted
    assert exporters.urls_by_node([exporters.exporter_in(running)], trusted) == {
        "gpu1": "http://192.0.2.1:9400/metrics"
    }


def test_the_guardian_enforces_in_one_overlay_only():
    folders = [folder for folder in KUSTOMIZATIONS if "base" in folder or "overlays" in folder]
    enforcing = [folder for folder in folders if "--enforce" in container_of(folder, "guardian")["args"]]
    assert enforcing == ["kubernetes/overlays/enforcing"]


def test_no_secret_is_committed_and_each_new_one_differs(objects, secret):
    assert "Secret" not in {one["kind"] for one in objects}
    again = subprocess.run([DEPLOY / "kubernetes/components/stores/new-secret.sh"], capture_output=True, check=True)
    assert set(yaml.safe_load(again.stdout)["stringData"].values()).isdisjoint(secret["stringData"].values())
