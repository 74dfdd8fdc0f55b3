"""A stand-in for the kubelets' log endpoint, on loopback. The real API server asks it for pods' logs."""

import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

MERGE = {"Content-Type": "application/merge-patch+json"}


class Kubelet(ThreadingHTTPServer):
    """`logs` maps a pod's name, or `NAME previous`, to its log; or to an Event, and then it stalls until that is set."""

    request_queue_size = 128

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cluster, self.logs, self.served, self._nodes = cluster, {}, [], []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # by default the API server trusts any kubelet
        self._tls.load_cert_chain(*(cluster.folder / "certs" / f"apiserver.{part}" for part in ("crt", "key")))

    def add_node(self, name):
        self.cluster.add_node(name)
        self._nodes.append(name)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server_port}},
        }
        path = f"/api/v1/nodes/{name}/status"
        self.cluster.api.patch(path, json={"status": status}, headers=MERGE).raise_for_status()
        return name

    def finish_request(self, request, client_address):
        with suppress(OSError), self._tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for name in self._nodes:
            self.cluster.api.delete(f"/api/v1/nodes/{name}")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)  # /containerLogs/NAMESPACE/POD/CONTAINER
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        name = url.path.split("/")[3] + (" previous" if query.get("previous") == "true" else "")
        log = self.server.logs.get(name)
        if isinstance(log, threading.Event):
            log.wait()
        if not isinstance(log, str):
            log = "unable to retrieve container logs for containerd://0a1b"
        if "tailLines" in query:
            log = "".join(log.splitlines(keepends=True)[-int(query["tailLines"]) :])
        body = log.encode()[: int(query.get("limitBytes", 1 << 40))]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.server.served.append(name)

    def log_message(self, *_):
        pass
