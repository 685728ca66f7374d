"""A Hugging Face hub on loopback, which redirects downloads to a second server as the real one does."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "owner/tiny-GGUF"
SIGNATURE = "Signature=a~b%2Fc%20d+e%2B%3D"  # must arrive byte for byte


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Host(ThreadingHTTPServer):
    def __init__(self, address, answer, tls):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(handler):
                self.requests.append((handler.path, handler.headers))
                answer(handler)

            do_HEAD = do_GET

            def reply(handler, status, headers=(), body=b""):
                handler.send_response(status)
                for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
                    handler.send_header(name, str(value))
                handler.end_headers()
                if handler.command == "GET":
                    handler.wfile.write(body)

            def log_message(handler, *arguments):
                pass

        super().__init__((address, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://{address}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def seen(self, header):
        return [headers[header] for _, headers in self.requests]


class MockHub:
    def __init__(self, files, tls=None, storage_tls=None):
        self.files = dict(files)
        self.commit = "c" * 40
        self.token = None  # that the repository asks for
        self.listed = {}  # replaces parts of every file's entry
        self.knows_ranges = True
        self.alter = lambda body: body  # what the storage sends of the body that it has announced
        self.site = Host("127.0.0.1", self._answer, tls)
        self.storage = Host("127.0.0.2", self._send_blob, storage_tls)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.site.close()
        self.storage.close()

    def _answer(self, request):
        url = urlsplit(request.path)
        if "/owner/old-name/" in url.path:
            return request.reply(307, {"Location": request.path.replace("owner/old-name", REPO)})
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return request.reply(401)
        if url.path == f"/api/models/{REPO}/revision/main":
            with_blobs = parse_qs(url.query).get("blobs") == ["true"]
            siblings = [{"rfilename": name} | (self._entry(name) if with_blobs else {}) for name in self.files]
            return request.reply(200, body=json.dumps({"id": REPO, "sha": self.commit, "siblings": siblings}).encode())
        match = re.fullmatch(f"/{REPO}/resolve/(?:main|{self.commit})/(.+)", url.path)
        if not match or unquote(match[1]) not in self.files:
            return request.reply(404)
        data = self.files[unquote(match[1])]
        headers = {"X-Repo-Commit": self.commit, "X-Linked-Etag": f'"{sha256(data)}"', "X-Linked-Size": len(data)}
        return request.reply(302, headers | {"Location": f"{self.storage.url}/{sha256(data)}?{SIGNATURE}"})

    def _entry(self, name):
        data = self.files[name]
        lfs = {"sha256": sha256(data), "size": len(data), "pointerSize": 132} | self.listed
        return {"size": len(data)} | ({"lfs": lfs} if name.endswith(".gguf") else {})

    def _send_blob(self, request):
        url = urlsplit(request.path)
        if url.query != SIGNATURE:
            return request.reply(403)
        data = next(data for data in self.files.values() if f"/{sha256(data)}" == url.path)
        asked = self.knows_ranges and re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
        start = int(asked[1]) if asked else 0
        headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if asked else {}
        headers["Content-Length"] = len(data) - start
        return request.reply(206 if asked else 200, headers, self.alter(data[start:]))
