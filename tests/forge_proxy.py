"""A proxy on loopback in front of a test's forge, which can act between a call and its reply."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

_HOP_BY_HOP = {"connection", "content-length", "content-encoding", "transfer-encoding", "date", "server"}


class Proxy:
    """Calls `after(method, path, body)` once the forge has done what was asked, and before the caller hears of it."""

    def __init__(self, forge_url):
        self.after, self.is_down = lambda method, path, body: None, False
        proxy, forge = self, httpx2.Client(base_url=forge_url, timeout=60, trust_env=False)

        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if proxy.is_down:
                    return self.send_error(502)
                headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
                reply = forge.request(self.command, self.path, headers=headers, content=body)
                proxy.after(self.command, self.path, body)
                with suppress(ConnectionError):
                    self.send_response(reply.status_code)
                    for name, value in reply.headers.multi_items():
                        if name.lower() not in _HOP_BY_HOP:
                            self.send_header(name, value)
                    self.send_header("Content-Length", str(len(reply.content)))
                    self.end_headers()
                    self.wfile.write(reply.content)

            do_GET = do_POST = do_PATCH = forward

            def log_message(self, *arguments):
                pass

        self._forge, self._server = forge, ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        self._forge.close()
