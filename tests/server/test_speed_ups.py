"""The flags choose where bytes live and when work is done, never which tokens come out."""

import itertools
import shlex

import pytest

from tests.server.harness import Server

PREFETCH = "I PLE prefetch enabled"
OVERLAP = "decode overlap enabled"
STAGING = "Flash Next staged inputs enabled"
STAGED_PREFETCH = "staged PLE prefetch enabled"
BOUNDARY = "boundary overlap enabled"
BOUNDARY_ALONE = "--decode-boundary-overlap does nothing without --decode-overlap"
ALL = {PREFETCH, OVERLAP, BOUNDARY, STAGING, STAGED_PREFETCH}

PROMPT = list(range(300, 340))


def active_paths(server):
    return {line for line in ALL | {BOUNDARY_ALONE} if line in server.log}


@pytest.mark.parametrize(
    ("flags", "variables", "expected"),
    [
        ("serve", {}, set()),
        ("serve --ple-prefetch", {}, {PREFETCH}),
        ("serve --decode-overlap -bs", {}, {OVERLAP, STAGING}),
        ("serve --ple-prefetch --decode-overlap --decode-boundary-overlap", {}, ALL),
        ("serve --decode-boundary-overlap", {}, {BOUNDARY_ALONE}),
        ("serve --ple-prefetch --lazy-mode off", {}, set()),
        ("serve", {"PLE_PREFETCH": "1"}, {PREFETCH}),
        ("serve", {"DECODE_OVERLAP": "1"}, {OVERLAP, STAGING}),
        ("serve", {"PLE_PREFETCH": "1", "DECODE_OVERLAP": "1", "DECODE_BOUNDARY_OVERLAP": "1"}, ALL),
        ("serve", {"PLE_PREFETCH": "0", "DECODE_OVERLAP": "0"}, set()),
        ("run", {}, ALL),
        ("run", {"PLE_PREFETCH": "0", "DECODE_BOUNDARY_OVERLAP": "0"}, {OVERLAP, STAGING}),
        ("run", {"DECODE_OVERLAP": "0"}, {PREFETCH, BOUNDARY_ALONE}),
    ],
)
def test_the_log_names_the_active_paths(model, flags, variables, expected):
    command, *rest = flags.split()
    arguments = [command, model] if command == "run" else [command, "-m", model]
    variables = {f"LLAMA_ARG_{name}": value for name, value in variables.items()}
    with Server(*arguments, "--lazy-mode", "on", *rest, variables=variables) as server:
        assert active_paths(server) == expected


@pytest.mark.parametrize(
    ("sequences", "drafts", "all_ready"), [(4, False, True), (5, False, False), (1, True, True), (2, True, False)]
)
def test_the_log_says_whether_boundary_overlap_has_work(model, head, sequences, drafts, all_ready):
    with Server("run", model, "-np", str(sequences), *(["-md", head] if drafts else [])) as server:
        assert ("every step's graph is ready anyway" in server.log) == all_ready


def test_run_prints_a_serve_line_that_does_the_same(model):
    alias = "it's a $model"
    with Server("run", model, "-lzm", "on", "-a", alias) as run:
        program, *arguments = shlex.split(run.wait_for_log("the same as: (.*)")[1])
    assert (program, arguments[0]) == ("headway", "serve")
    with Server(*arguments) as serve:
        assert active_paths(serve) == ALL
        assert serve.get("/v1/models").json["data"][0]["id"] == alias


def transcript(server):
    """Greedy and seeded tokens, then a request that goes on from the state that a stop string left."""
    greedy = server.complete(PROMPT, ignore_eos=True, n_predict=24)
    seeded = {"temperature": 1, "seed": 7, "ignore_eos": True, "n_predict": 24}
    sampled = server.complete(PROMPT, **seeded)
    stopped = server.complete(PROMPT, stop=sampled["content"][20:26], **seeded)
    assert stopped["stop_type"] == "word"
    continued = server.complete([*PROMPT, *stopped["tokens"], 400], cache_prompt=True, **seeded)
    assert continued["timings"]["cache_n"] > len(PROMPT)
    return [reply["tokens"] for reply in (greedy, sampled, stopped, continued)]


@pytest.fixture(scope="module")
def plain_transcript(random_model):
    with Server("serve", "-m", random_model, "-ub", "32") as server:
        return transcript(server)


@pytest.mark.parametrize(
    "flags",
    [
        " ".join(filter(None, choice))
        for choice in itertools.product(
            ["-lm none", "-lm mmap"], ["-lzm on", "-lzm off"], ["", "--ple-prefetch"], ["", "--decode-overlap"]
        )
    ],
)
def test_tokens_do_not_depend_on_the_flags(random_model, plain_transcript, flags):
    with Server("serve", "-m", random_model, "-ub", "32", *flags.split()) as server:
        assert transcript(server) == plain_transcript
