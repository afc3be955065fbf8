"""A stand-in for PyPI and npm on loopback. It serves the wheels and npm tarballs in one folder.

It also stands in for a company's HTTP proxy, by giving the same answers for any host. It passes nothing on.
"""

import base64
import hashlib
import json
import re
import tarfile
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

PORT = 8001


@cache
def _manifest(tarball):
    with tarfile.open(tarball) as archive:
        member = min((each for each in archive if each.name.endswith("/package.json")), key=lambda each: len(each.name))
        digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
        return json.load(archive.extractfile(member)), f"sha512-{digest}"


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, _, name = unquote(urlsplit(self.path).path).strip("/").partition("/")
        page = {"simple": self.python_project, "npm": self.npm_package, "files": self.file}.get(kind)
        if not (found := page and page(name)):
            self.send_error(404)
            return
        content_type, body = found
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = False  # The tunnel's request is then read as the next one.

    def file(self, name):
        path = next((path for path in self.server.folder.iterdir() if path.name == name), None)
        return path and ("application/octet-stream", path.read_bytes())

    def python_project(self, name):
        wheels = self.server.folder.glob(f"{re.sub(r'\W', '_', name)}-*.whl", case_sensitive=False)
        links = "".join(f'<a href="/files/{wheel.name}">{wheel.name}</a>' for wheel in wheels)
        return links and ("text/html", links.encode())

    def npm_package(self, name):
        versions = {}
        for tarball in self.server.folder.glob("*.tgz"):
            manifest, integrity = _manifest(tarball)
            if manifest["name"] == name:
                dist = {"tarball": f"http://{self.headers['Host']}/files/{tarball.name}", "integrity": integrity}
                versions[manifest["version"]] = {**manifest, "dist": dist}
        package = versions and {"name": name, "versions": versions, "dist-tags": {"latest": max(versions)}}
        return package and ("application/json", json.dumps(package).encode())

    def log_message(self, *arguments):
        pass


def serve(folder):
    """Serve from a thread, until this process ends."""
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Registry)
    server.folder = folder
    threading.Thread(target=server.serve_forever, daemon=True).start()
