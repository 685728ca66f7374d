"""Sends the cases from many clients at once, some of which leave early."""

import http.client
import itertools
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from scripts.soak.cases import Case
from scripts.soak.client import Client, RefusedError, events_of

MOST_FAILURES = 10


class WrongReplyError(Exception):
    """A reply is not the one that its request gets alone."""


def compare(events: list[Any], expected: list[Any]) -> None:
    for index, (got, wanted) in enumerate(itertools.zip_longest(events, expected)):
        if got != wanted:
            raise WrongReplyError(f"event {index} is\n  {json.dumps(got)}\nand alone it is\n  {json.dumps(wanted)}")


class Load:
    def __init__(self, client: Client, cases: Sequence[Case], *, requests: float, seconds: float) -> None:
        self.client = client
        self.cases = cases
        self.requests = requests
        self.deadline = time.monotonic() + seconds
        self.sent = 0
        self.endings: Counter[str] = Counter()
        self.failures: list[str] = []
        self.memory: list[float] = []  # the server's, in MiB, at even intervals
        self.lock = threading.Lock()

    def run(self, clients: int, seed: int) -> None:
        with ThreadPoolExecutor(clients) as pool:
            work = [pool.submit(self.keep_asking, random.Random(f"{seed} {index}")) for index in range(clients)]
            try:
                while wait(work, timeout=0.25).not_done:
                    self.memory.append(self.client.metrics()["headway:resident_memory_bytes"] / 2**20)
            except (OSError, RefusedError) as error:
                self.failures.append(f"/metrics: {error!r}")
            finally:
                self.stop()
        for each in work:
            each.result()

    def stop(self) -> None:
        self.requests = 0

    def take_turn(self) -> bool:
        with self.lock:
            if self.sent >= self.requests or time.monotonic() > self.deadline or len(self.failures) >= MOST_FAILURES:
                return False
            self.sent += 1
            return True

    def keep_asking(self, dice: random.Random) -> None:
        while self.take_turn():
            case = dice.choice(self.cases)
            try:
                ending = self.ask(case, dice)
            except (OSError, http.client.HTTPException, RefusedError, WrongReplyError) as error:
                ending = "failed"
                self.failures.append(f"{case.path} {json.dumps(case.body)}\n{type(error).__name__}: {error}")
            with self.lock:
                self.endings[ending] += 1

    def ask(self, case: Case, dice: random.Random) -> str:
        body = json.dumps(case.body).encode()
        lot = dice.random()
        with self.client.connect(ends_with_reset=dice.random() < 0.5) as connection:
            if lot < 0.02:
                connection.request("POST", case.path, body[: len(body) // 2], {"Content-Length": str(len(body))})
                return "cut off while sending"
            connection.request("POST", case.path, body)
            if lot < 0.1:
                time.sleep(dice.choice((0, 0.01, 0.1, 1)) * dice.random())
                return "left unread"
            with connection.getresponse() as response:
                if lot < 0.3 and case.body["stream"]:
                    count = dice.randrange(len(case.expected))
                    compare(list(itertools.islice(events_of(response), count)), case.expected[:count])
                    return "cancelled in mid-stream"
                compare(list(events_of(response)), case.expected)
                return "completed"
