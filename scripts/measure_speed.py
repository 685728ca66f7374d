"""Times a server as an HTTP client sees it, on a stand-in model. docs/performance.md has the method.

The command after `--` starts the server, which may be Headway or llama-server; the port is added to it.
"""

import argparse
import hashlib
import http.client
import json
import os
import random
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

FIRST_WORD = 256
SIBLINGS = 4
SAMPLERS: dict[str, dict[str, float]] = {
    "greedy": {"temperature": 0},
    "sampled": {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0, "seed": 1},
}


@dataclass
class Run:
    tokens: list[int]
    first_token: float  # seconds
    gaps: list[float]


def connect(port: int) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection("127.0.0.1", port))


def is_ready(port: int) -> bool:
    with suppress(ConnectionError), connect(port) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == http.client.OK
    return False


@contextmanager
def serve(command: list[str]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--port", str(port)]) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    raise SystemExit("the server did not start")
                time.sleep(0.05)
            print(f"ready in {time.perf_counter() - start:.1f} s")
            yield port
        finally:
            server.terminate()


def ladder_stretch(first_rung: int, length: int) -> list[int]:
    siblings = random.Random(first_rung).choices(range(SIBLINGS), weights=[60, 25, 10, 5], k=length)
    return [FIRST_WORD + (first_rung + i) * SIBLINGS + sibling for i, sibling in enumerate(siblings)]


def stream(port: int, prompt: list[int], count: int, sampler: dict[str, float]) -> Run:
    fields = {"prompt": prompt, "n_predict": count, "stream": True, "cache_prompt": False, "return_tokens": True}
    body = json.dumps(fields | sampler)
    with connect(port) as connection:
        start = time.perf_counter()
        connection.request("POST", "/completion", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != http.client.OK:
            raise SystemExit(response.read().decode())
        arrivals = [(time.perf_counter(), line) for line in response if line.startswith(b"data: ")]
    events = [(when, json.loads(line.removeprefix(b"data: "))) for when, line in arrivals]
    timed = [(when, token) for when, event in events for token in event.get("tokens", [])]
    if len(timed) != count:
        raise SystemExit(f"{len(timed)} of {count} tokens came; the last event was {events[-1][1]}")
    return Run([token for _, token in timed], timed[0][0] - start, [b - a for (a, _), (b, _) in pairwise(timed)])


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def report(label: str, run: Run, prompt_tokens: int) -> None:
    median = statistics.median(run.gaps)
    p99 = statistics.quantiles(run.gaps, n=100, method="inclusive")[-1]
    digest = hashlib.sha256(json.dumps(run.tokens).encode()).hexdigest()[:8]
    print(
        f"{label:15} prefill {prompt_tokens / run.first_token:6.0f}/s ({run.first_token * 1000:.0f} ms)  "
        f"decode {len(run.gaps) / sum(run.gaps):5.1f}/s  gap p99 {p99 / median:.2f}x, worst "
        f"{max(run.gaps) / median:.2f}x  tokens {digest}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", type=int, nargs="+", default=[4096], help="prompt lengths, in tokens")
    parser.add_argument("--generate", type=int, default=512)
    parser.add_argument("--table", type=Path, help="the PLE table's shard: each request then runs cold, and again warm")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()

    if arguments.table:
        drop_from_cache(arguments.table)
    with serve(arguments.command) as port:
        rung = min(arguments.prompt[0], 512)
        stream(port, ladder_stretch(0, rung), 16, SAMPLERS["greedy"])
        for length in arguments.prompt:
            for name, sampler in SAMPLERS.items():
                # A stretch that no request has seen has rows that none has read.
                prompt = ladder_stretch(rung + 16, length)
                rung += 16 + length + arguments.generate
                for state in [" cold", " warm"] if arguments.table else [""]:
                    report(name + state, stream(port, prompt, arguments.generate, sampler), length)


if __name__ == "__main__":
    main()
