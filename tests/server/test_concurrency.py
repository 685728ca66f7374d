"""Several clients at once: each gets what it would get alone."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.harness import Server

SAMPLERS = [
    {"temperature": 0},
    {"temperature": 1},
    {"temperature": 1, "top_k": 0, "presence_penalty": 1.5, "repeat_last_n": -1},
    {"temperature": 0, "logit_bias": [[5, 3], [6, False]], "n_probs": 3},
    {"temperature": 1, "typical_p": 0.8, "dry_multiplier": 0.8},
]
REQUESTS = [
    {"prompt": list(range(300 + index, 303 + 9 * index)), "n_predict": 60 - 4 * index, "seed": index} | sampler
    for index, sampler in enumerate(SAMPLERS * 2)
]
LINES = ["serve -np 3", "run", "run -np 8 -lzm on", "run -np 8 -kvu -c 1024"]
ENDLESS = {"prompt": " b", "ignore_eos": True, "temperature": 0, "stream": True}


def answer(server, request):
    reply = server.complete(**request, ignore_eos=True)
    return reply["content"], reply["tokens"], reply.get("completion_probabilities")


@pytest.fixture(scope="module")
def alone(random_model):
    with Server("serve", "-m", random_model, "-np", "1", "-ub", "32") as server:
        return [answer(server, request) for request in REQUESTS]


@pytest.mark.parametrize("line", LINES)
def test_clients_get_the_answers_that_they_get_alone(random_model, alone, line):
    with Server(*line.split(), "-m", random_model, "-ub", "32") as server, ThreadPoolExecutor(len(REQUESTS)) as pool:
        assert list(pool.map(lambda request: answer(server, request), REQUESTS)) == alone


@contextlib.contextmanager
def endless_stream(server):
    """Yields its tokens, which end only when the block does."""
    with contextlib.closing(server.send("/completion", ENDLESS)) as connection, connection.getresponse() as response:
        yield (json.loads(line[6:])["tokens"][0] for line in response if line.startswith(b"data: "))


@pytest.mark.parametrize("line", LINES)
def test_clients_share_steps_with_a_running_stream_and_get_the_same_answers(random_model, alone, line):
    with Server(*line.split(), "-m", random_model, "-ub", "32", "-c", "200000") as server:
        with endless_stream(server) as tokens:
            next(tokens)
            assert [answer(server, request) for request in REQUESTS] == alone
        server.wait_for_requests(running=0)
        series = server.metrics()
    saved = series["llamacpp:tokens_predicted_total"] - series["headway:steps_queued_total"]
    assert saved > sum(request["n_predict"] for request in REQUESTS) / 2


def test_a_disconnect_ends_only_that_request(model):
    with Server("run", model, "-c", "200000", "-np", "2") as server, endless_stream(server) as staying:
        with endless_stream(server) as leaving:
            next(leaving)
            waiting = server.send("/completion", ENDLESS | {"stream": False, "n_predict": 3})
            server.wait_for_requests(running=2, queued=1)
        assert json.load(waiting.getresponse())["tokens_predicted"] == 3
        waiting.close()
        server.wait_for_requests(running=1)

        # It has had no more tokens than there were steps, so these reach past the disconnect.
        tokens = [next(staying) for _ in range(int(server.metrics()["headway:steps_queued_total"]) + 20)]
        assert tokens == server.complete(" b", n_predict=len(tokens))["tokens"]


@pytest.mark.parametrize("boundary_overlap", [False, True])
def test_a_new_number_of_streams_waits_for_its_graph_only_without_boundary_overlap(model, boundary_overlap):
    flags = ["--decode-overlap", *["--decode-boundary-overlap"] * boundary_overlap]
    with Server("serve", "-m", model, "-c", "200000", "-np", "5", *flags) as server, contextlib.ExitStack() as streams:
        for _ in range(4):
            next(streams.enter_context(endless_stream(server)))
        server.complete()
        series = server.metrics()
    assert series["headway:graph_updates_total"] > 0
    waits = 0 if boundary_overlap else series["headway:graph_updates_total"]
    assert series['headway:boundary_waits_total{cause="overlap_off"}'] == waits
