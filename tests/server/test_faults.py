"""Faults from outside. Those of the device and of a disk that hangs are in tests/faults."""

import contextlib
import json
import os
import shutil
import socket
import time
from pathlib import Path

import pytest

from tests.server.harness import PATIENCE, Reply, Server, headway

ENDLESS = {"prompt": " b", "ignore_eos": True, "temperature": 0, "cache_prompt": False}
ROOMY = ("-c", "200000", "-t", "1")  # a card makes thousands of tokens a second
# A card needs no mapped weights after the load, but for experts that it neither holds nor has pinned.
MAPPED = ("--moe-expert-cache-size", "8", "--moe-expert-cache-host-pinned-mb", "1")
QUESTION = [{"role": "user", "content": "hi"}]


@pytest.fixture(scope="module", params=["none", "CUDA0"], ids=["cpu", "cuda"])
def start(request, model):
    """Makes a Server on each device."""
    device = ("--device", request.param)
    if "cannot use CUDA0" in (refusal := headway("plan", model, *device).stderr):
        pytest.skip(refusal.strip())
    return lambda *arguments: Server(*arguments, *device)


@pytest.fixture
def shards(random_model, tmp_path):
    """A copy that may be damaged. The second shard has the table, and some weights."""
    return sorted(shutil.copytree(Path(random_model).parent, tmp_path / "model").iterdir())


def overwrite(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


@pytest.mark.parametrize(
    ("command", "flags", "harm"),
    [
        pytest.param("serve", ("-lzm", "on", "-lm", "none"), lambda path: os.truncate(path, 0), id="lazy"),
        pytest.param("run", ("-lzm", "on", "-lm", "none"), lambda path: os.truncate(path, 4096), id="staged"),
        pytest.param("run", ("-lzm", "on", "-lm", "none"), overwrite, id="overwritten"),
        pytest.param("run", ("-lzm", "off", *MAPPED), lambda path: os.truncate(path, 0), id="mapped"),
    ],
)
@pytest.mark.parametrize("drafts", [False, True])
def test_a_file_that_is_damaged_in_mid_stream_gives_no_wrong_token(
    start, shards, random_model, head, command, flags, harm, drafts
):
    drafting = ("-md", head, "--spec-draft-adapt", "off") if drafts else ()
    with start(command, "-m", shards[0], "-np", "1", *ROOMY, *flags, *drafting) as server:
        stream = server.send("/completion", ENDLESS | {"stream": True})
        response = stream.getresponse()
        first = response.readline()
        queued = server.send("/completion", ENDLESS)
        server.wait_for_requests(running=1, queued=1)
        harm(shards[1])
        *events, last = (json.loads(line[6:]) for line in [first, *response] if line.startswith(b"data: "))
        for error in (last["error"], Reply(queued).error, server.get("/health").error):
            assert f"{shards[1].name} was changed while in use; restart" in error["message"]
        assert server.post("/completion", ENDLESS).status == 503
    tokens = [token for event in events for token in event["tokens"]]
    with start("serve", "-m", random_model, *ROOMY) as intact:
        assert intact.complete(**ENDLESS, n_predict=len(tokens))["tokens"] == tokens


def test_health_knows_of_a_damaged_head_before_any_request(start, model, head, tmp_path):
    copy = Path(shutil.copy(head, tmp_path))
    with start("run", model, "-md", copy, *MAPPED) as server:
        assert server.get("/health").status == 200
        overwrite(copy)
        assert copy.name in server.get("/health").error["message"]


def test_a_model_that_was_read_into_memory_does_not_need_its_files(start, shards):
    with start("run", shards[0], "-lm", "none", "-lzm", "off") as server:
        expected = server.complete()["tokens"]
        for shard in shards:
            os.truncate(shard, 0)
        assert server.complete()["tokens"] == expected


def test_a_client_that_stops_reading_is_dropped_and_holds_up_no_other(start, model):
    body = json.dumps(ENDLESS | {"stream": True, "n_probs": 128}).encode()
    with start("run", model, *ROOMY, "--timeout", "1") as server, socket.socket() as deaf:
        expected = server.complete()["tokens"]
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.port))
        deaf.sendall(
            b"POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        server.wait_for_requests(running=1)
        assert server.complete()["tokens"] == expected
        server.wait_for_log("request cancelled")


def test_sigterm_gives_an_error_on_every_api_whether_running_or_queued(start, model, head):
    bodies = {
        "/completion": {},
        "/v1/completions": {},
        "/v1/chat/completions": {"messages": QUESTION},
        "/v1/messages": {"messages": QUESTION, "max_tokens": 90000},
        "/v1/responses": {"input": QUESTION},
    }
    with start("run", model, "-md", head, "-np", "2", *ROOMY) as server:
        connections = [
            server.send(path, (body or ENDLESS) | {"stream": stream})
            for path, body in bodies.items()
            for stream in (True, False)
        ]
        server.wait_for_requests(running=2, queued=8)
        server.process.terminate()
        for connection in connections:
            assert "the server is shutting down" in Reply(connection).text
        assert server.process.wait(PATIENCE) == 0


def test_a_full_disk_under_the_log_does_not_stop_the_server(start, model):
    with start("run", model, "--log-file", "/dev/full") as server:
        assert server.complete()["tokens_predicted"] == 16


def time_run(thread):
    """In nanoseconds or, if the kernel does not count those, in clock ticks."""
    if (thread / "schedstat").exists():
        return int((thread / "schedstat").read_text().split()[0])
    user, system = (thread / "stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


def times_run(process):
    """For each thread but the CUDA driver's, which wake now and then."""
    times = {}
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            if not (name := (thread / "comm").read_text().strip()).startswith("cuda"):
                times[name, thread.name] = time_run(thread)
    return times


def test_no_thread_of_an_idle_server_runs(start, model, head):
    with start("run", model, "-md", head, "-lzm", "on", "-t", "2") as server:
        server.complete(json_schema={"type": "object"})
        for _ in range(10):  # the first looks may still see the request's end
            time.sleep(0.1)
            before = times_run(server.process)
            time.sleep(1)
            if (after := times_run(server.process)) == before:
                break
        assert after == before
        assert max(after.values()) > 0
