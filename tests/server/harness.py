"""Starts the real binary on loopback, and talks to it."""

import http.client
import json
import os
import re
import subprocess
import threading
import time
from functools import cached_property
from pathlib import Path

HEADWAY = Path(os.environ.get("HEADWAY_BUILD", "build")).resolve() / "headway"
PATIENCE = 120  # seconds; only a failing test waits this long
RUNNING, QUEUED = "llamacpp:requests_processing", "llamacpp:requests_deferred"


def environment(variables=None):
    """Without the user's settings, and offline, so that no test reaches a hub but its own."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith(("LLAMA_", "HF_"))}
    return ours | {"HF_HUB_OFFLINE": "1"} | (variables or {})


def headway(*arguments, variables=None, **options):
    command = [HEADWAY, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, env=environment(variables), **options
    )


def assert_fails(result, cause):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line


def send(port, method, path, body=None, headers=None):
    """Returns the connection, with the response still to be read. A dict is sent as JSON."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
    return connection


class Reply:
    def __init__(self, connection):
        response = connection.getresponse()
        self.status, self.headers, self.text = response.status, response.headers, response.read().decode()
        connection.close()

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def error(self):
        assert self.json["error"]["code"] == self.status
        return self.json["error"]

    @property
    def events(self):
        """The data of the server-sent events, parsed, but for [DONE]."""
        assert self.headers["Content-Type"] == "text/event-stream"
        data = [line.removeprefix("data: ") for line in self.text.split("\n") if line.startswith("data: ")]
        return [each if each == "[DONE]" else json.loads(each) for each in data]


class Server:
    """A `headway` process that is ready for requests. Leaving its `with` block checks that it shuts down cleanly."""

    def __init__(self, *arguments, variables=None):
        command = [HEADWAY, *arguments, "--port", "0"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment(variables))
        self.log = ""
        self._ended = False
        self._logged = threading.Condition()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def __enter__(self):
        try:
            self.port = int(self.wait_for_log(r"ready at http://127[.01]+:(\d+)")[1])
        except AssertionError:
            self.process.kill()
            raise
        return self

    @cached_property
    def client(self):
        import openai  # only here, so that tests without this client run where the package is absent

        return openai.OpenAI(base_url=f"http://127.0.0.1:{self.port}/v1", api_key="unused", max_retries=0)

    def __exit__(self, *exception):
        if "client" in vars(self):
            self.client.close()
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self._reader.join()
        assert status == 0, self.log

    def _read_log(self):
        for line in self.process.stderr:
            with self._logged:
                self.log += line
                self._logged.notify_all()
        with self._logged:
            self._ended = True
            self._logged.notify_all()

    def wait_for_log(self, pattern):
        with self._logged:
            self._logged.wait_for(lambda: self._ended or re.search(pattern, self.log), PATIENCE)
            match = re.search(pattern, self.log)
        assert match, f"no {pattern!r} in:\n{self.log}"
        return match

    def send(self, path, body, headers=None):
        return send(self.port, "POST", path, body, headers)

    def post(self, path, body, headers=None):
        return Reply(self.send(path, body, headers))

    def get(self, path, headers=None):
        return Reply(send(self.port, "GET", path, None, headers))

    def metrics(self):
        reply = self.get("/metrics")
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        family = r'# HELP (?P<name>[a-z_:]+) .+\n# TYPE (?P=name) (counter|gauge)\n((?P=name)(\{\w+="\w+"\})? \S+\n)+'
        assert re.fullmatch(f"({family})+", reply.text), reply.text
        samples = (line.split() for line in reply.text.splitlines() if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def wait_for_requests(self, running, queued=0):
        deadline = time.monotonic() + PATIENCE
        while not self.metrics().items() >= {RUNNING: running, QUEUED: queued}.items():
            assert time.monotonic() < deadline, self.metrics()
            time.sleep(0.01)

    def complete(self, prompt=" b c d", **fields):
        """The body of a successful /completion, by default greedy and from a fresh state."""
        defaults = {"n_predict": 16, "temperature": 0, "cache_prompt": False, "return_tokens": True}
        reply = self.post("/completion", {"prompt": prompt} | defaults | fields)
        assert reply.status == 200, reply.text
        return reply.json
