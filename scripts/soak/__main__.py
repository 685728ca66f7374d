"""Keeps a server under mixed load, and checks every reply against the same request sent alone.

python3 -m scripts.soak --binary build/headway --requests 10000 -- MODEL [flags of headway run]
python3 -m scripts.soak --url http://127.0.0.1:8080 --seconds 300
"""

import argparse
import math
import os
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from scripts.local_server import running
from scripts.soak.cases import Author
from scripts.soak.client import PATIENCE, Client
from scripts.soak.load import Load

SPEED_UPS = ("LLAMA_ARG_PLE_PREFETCH", "LLAMA_ARG_DECODE_OVERLAP", "LLAMA_ARG_DECODE_BOUNDARY_OVERLAP")
COUNTERS = {
    "llamacpp:prompt_tokens_total": "prompt tokens computed",
    "llamacpp:tokens_predicted_total": "tokens generated",
    "llamacpp:spec_decode_num_draft_tokens_total": "drafted",
    "llamacpp:spec_decode_num_accepted_tokens_total": "accepted",
    "headway:steps_discarded_total": "steps taken back",
}


@contextmanager
def started(binary: Path, flags: list[str], *, plain: bool) -> Iterator[Client]:
    variables = os.environ | dict.fromkeys(SPEED_UPS, "0" if plain else "1")
    with running(binary, [*flags, *(["--spec-type", "none"] if plain else [])], variables) as url:
        yield Client(url)


def check_memory(samples: list[float], most_growth: float) -> list[str]:
    """Caches fill during the first half, so the second is held to the peak of the first."""
    if len(samples) < 4:
        return []
    quarters = [samples[len(samples) * index // 4 : len(samples) * (index + 1) // 4] for index in range(4)]
    spans = (f"{statistics.median(each):.1f} ({max(each):.1f})" for each in quarters)
    print("MiB resident in each quarter, median (peak):", ", ".join(spans))
    growth = statistics.median(quarters[3]) - max(quarters[0] + quarters[1])
    return [f"the server's memory grew by {growth:.1f} MiB"] if growth > most_growth else []


def check_idle(client: Client, before: dict[str, float]) -> list[str]:
    deadline = time.monotonic() + PATIENCE
    while (now := client.metrics())["llamacpp:requests_processing"] + now["llamacpp:requests_deferred"] > 0:
        if time.monotonic() > deadline:
            return ["requests are still open, though every client has gone"]
        time.sleep(0.05)
    print(", ".join(f"{now[name] - before[name]:.0f} {meaning}" for name, meaning in COUNTERS.items()))
    return []


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    server = parser.add_mutually_exclusive_group(required=True)
    server.add_argument("--url", help="a running server without keys, which also gives the references")
    server.add_argument("--binary", type=Path, help="starts a server; one without speed-ups gives the references")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--requests", type=int, default=math.inf)
    length.add_argument("--seconds", type=float, default=math.inf, help="of load, after the references are made")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--cases", type=int, default=200, help="distinct requests")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most-growth", type=float, default=16, metavar="MIB", help="of the server's memory")
    parser.add_argument("--exact-reuse", action="store_true", help="the server has -ub 16 or less")
    parser.add_argument("flags", nargs="*", help="the model and flags for --binary")
    return parser.parse_args()


def main() -> None:
    given = parse_arguments()
    with nullcontext(Client(given.url)) if given.url else started(given.binary, given.flags, plain=True) as reference:
        author = Author(reference, given.seed, exact_reuse=given.exact_reuse)
        cases = [author.case() for _ in range(given.cases)]
    print(f"{len(cases)} references made", flush=True)

    with nullcontext(Client(given.url)) if given.url else started(given.binary, given.flags, plain=False) as client:
        before, start = client.metrics(), time.monotonic()
        load = Load(client, cases, requests=given.requests, seconds=given.seconds)
        signal.signal(signal.SIGTERM, lambda *_: load.stop())
        load.run(given.clients, given.seed)
        endings = ", ".join(f"{count} {ending}" for ending, count in load.endings.most_common())
        print(f"{load.sent} requests from {given.clients} clients in {time.monotonic() - start:.0f} s: {endings}")
        if failures := load.failures or check_idle(client, before) + check_memory(load.memory, given.most_growth):
            print(*failures, sep="\n\n")
            raise SystemExit(1)


if __name__ == "__main__":
    main()
