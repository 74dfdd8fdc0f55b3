"""A webhook's receiver, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "T0/B0/s3cr3t"


class Webhook(ThreadingHTTPServer):
    """Keeps what is posted. It gives its `answers` first, each a status, headers and a body, and then 200."""

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.answers, self.url = [], list(answers), f"http://127.0.0.1:{self.server_port}/{SECRET}"

    def posts_with(self, **keys):
        return [post for post in self.posts if post.items() >= keys.items()]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status, headers, body = self.server.answers.pop(0) if self.server.answers else (200, {}, "ok")
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
