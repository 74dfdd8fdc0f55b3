"""A real kube-apiserver and etcd for tests, with RBAC and without kubelets or controllers.

A test module gets the `cluster` fixture with `pytest_plugins = ["tests.kubernetes"]`.
Tests share the one server, so give your objects names of your own.
PYTEST_DONT_REWRITE, or pytest warns when a test module has imported this before naming it.
"""

import json
import os
import secrets
import shutil
import ssl
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.servers import PATIENCE_S, Process, eventually, free_port

_PROGRAMS = Path(__file__).parents[1] / ".venv" / "kubernetes" / "bin"
_RBAC = "rbac.authorization.k8s.io"


def program(name):
    if found := shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), str(_PROGRAMS)])):
        return found
    reason = f"needs {name}, on PATH or in .venv/kubernetes/bin (conda-forge's packages are kubernetes-server and etcd)"
    return pytest.fail(reason) if os.environ.get("CI") and shutil.which("micromamba") else pytest.skip(reason)


class Cluster:
    """`api` is an HTTP client with an administrator's rights."""

    def __init__(self, folder, etcd_url):
        self.folder, self.etcd_url, self._port = folder, etcd_url, free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._token, self._certificate = secrets.token_hex(16), folder / "certs" / "apiserver.crt"
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.api = self._server = None

    def start(self):
        """Also after `stop`, with the same address and objects."""
        key = self._certificate.with_suffix(".key")  # the server makes it, and it can sign the accounts' tokens too
        options = {
            "etcd-servers": self.etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "cert-dir": key.parent,
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-cluster-ip-range": "10.96.0.0/24",
            "service-account-issuer": "test",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
        }
        command = [program("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]
        self._server = Process(command, self.folder / "apiserver.log")
        self._server.wait_for(key.exists)  # written after the certificate
        trust, headers = (
            ssl.create_default_context(cafile=self._certificate),
            {"Authorization": f"Bearer {self._token}"},
        )
        self.api = httpx.Client(base_url=self.url, verify=trust, headers=headers, timeout=PATIENCE_S, trust_env=False)
        for path in ("/readyz", "/api/v1/namespaces/default"):
            self._server.wait_for(lambda path=path: _answers(self.api, path))

    def stop(self):
        """Ends the API server at once, as a crash would."""
        if self.api:
            self.api.close()
        if self._server:
            self._server.kill()

    def create(self, path, body):
        return self.api.post(path, json=body).raise_for_status().json()

    def add_node(self, name, **metadata):
        return self.create("/api/v1/nodes", {"metadata": {"name": name, **metadata}})

    def node(self, name):
        return self.api.get(f"/api/v1/nodes/{name}").raise_for_status().json()

    def kubeconfig(self, token=None):
        """The path of one for this token, or for the administrator."""
        server = {"server": self.url, "certificate-authority": str(self._certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token or self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return path

    def token_of(self, account, namespace="default"):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.create(path, {"spec": {}})["status"]["token"]

    def kubeconfig_that_may(self, verbs, resource, group=""):
        """For a new service account with these rights and no others."""
        name = f"test-{secrets.token_hex(4)}"
        named = {"metadata": {"name": name}}
        self.create("/api/v1/namespaces/default/serviceaccounts", named)
        rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs}
        self.create(f"/apis/{_RBAC}/v1/clusterroles", named | {"rules": [rule]})
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }
        self.create(f"/apis/{_RBAC}/v1/clusterrolebindings", named | binding)
        wish = {"verb": verbs[0], "resource": resource, "group": group}
        review = {"spec": {"user": f"system:serviceaccount:default:{name}", "resourceAttributes": wish}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self.create(reviews, review)["status"]["allowed"], "the binding to take effect")
        return self.kubeconfig(self.token_of(name))


def _answers(client, path):
    with suppress(httpx.TransportError):
        return client.get(path).is_success


@contextmanager
def kubernetes_cluster():
    etcd = [program("etcd"), "--data-dir=etcd"]
    url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peer_url}"]
    etcd += [f"--initial-advertise-peer-urls={peer_url}", f"--initial-cluster=default={peer_url}"]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rankscope-test-")))
        store = stack.enter_context(Process(etcd, folder / "etcd.log", cwd=folder))
        with httpx.Client(base_url=url, timeout=PATIENCE_S, trust_env=False) as client:
            store.wait_for(lambda: _answers(client, "/health"))
        started = Cluster(folder, url)
        stack.callback(started.stop)
        started.start()
        yield started


@pytest.fixture(scope="session")
def cluster():
    with kubernetes_cluster() as started:
        yield started
