"""Biases, penalties, the rarer samplers and log probabilities, as clients ask for them."""

import collections
import itertools
import math

import pytest

from tests.server.harness import Server

MESSAGES = [{"role": "user", "content": " b c d"}]
GREEDY = {"model": "any", "temperature": 0, "max_tokens": 6}
OPEN = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 3}
END_OF_TURN = 1022
HOST_SAMPLED = "headway:host_sampled_tokens_total"


def chat(server, **fields):
    return server.client.chat.completions.create(messages=MESSAGES, **GREEDY | fields)


def siblings(tokens):
    """A stand-in's next word is one of four, the first being the likeliest."""
    return [token % 4 for token in tokens]


def test_a_bias_forces_a_token_in_any_of_its_forms(server):
    assert chat(server, logit_bias={str(ord("!")): 100}).choices[0].message.content == "!" * 6
    for bias in ({"!": 100}, [["!", 100]], [[ord("!"), 100]], [["!", 10]] * 10):
        assert server.complete(logit_bias=bias)["content"] == "!" * 16


def test_false_bans_a_token_whatever_else_is_added(server):
    first = server.complete()["tokens"][0]
    for bias in ({str(first): False}, [[first, False], [first, 100]]):
        assert server.complete(logit_bias=bias)["tokens"][0] == first + 1
    ending = {"logit_bias": {str(END_OF_TURN): 100}}
    assert server.complete(**ending)["tokens"] == [END_OF_TURN]
    assert server.complete(**ending, ignore_eos=True)["tokens"] == server.complete()["tokens"]


def test_penalties_count_what_was_generated(server):
    bias = {str(ord("!")): 1000, str(ord("?")): 950}
    for penalty, text in [({"presence_penalty": 100}, "!?!!!!"), ({"frequency_penalty": 100}, "!?!?!?")]:
        assert chat(server, logit_bias=bias, **penalty).choices[0].message.content == text


@pytest.mark.parametrize("penalty", [{"presence_penalty": 2}, {"frequency_penalty": 2}, {"repeat_penalty": 3}])
@pytest.mark.parametrize(("last_n", "penalised"), [(None, False), (-1, True), (72, True), (71, False), (0, False)])
def test_penalties_look_at_the_prompt_within_their_window(server, penalty, last_n, penalised):
    prompt = [304, *[ord("a")] * 70, 300]
    assert server.complete(prompt, n_predict=1, repeat_last_n=last_n, **penalty)["tokens"] == [304 + penalised]


def test_dry_breaks_a_repeat_unless_a_breaker_lies_in_it(server):
    prompt = [ord(":"), 300, 304, 308, ord(":"), 300]
    dry = {"n_predict": 2, "dry_multiplier": 5}
    assert server.complete(prompt, **dry)["tokens"] == [304, 309]
    assert server.complete(prompt, **dry, dry_sequence_breakers=["\n"])["tokens"][0] == 305


@pytest.mark.parametrize(
    ("fields", "expected", "on_host"),
    [
        ({"top_k": 4}, {0, 1, 2, 3}, False),
        ({"top_p": 0.7, "temperature": 5}, {0, 1}, False),
        ({"top_k": 4, "top_p": 0.7, "temperature": 5, "samplers": ["top_k", "temperature", "top_p"]}, {0, 1, 2}, True),
        ({"top_k": 4, "top_n_sigma": 0.01}, {0}, True),
        ({"top_k": 4, "typical_p": 0.7}, {0, 1}, True),
        ({"top_k": 4, "xtc_probability": 1, "xtc_threshold": 0.17}, {1, 2, 3}, True),
    ],
)
def test_each_sampler_keeps_its_tokens(server, fields, expected, on_host):
    before = server.metrics()[HOST_SAMPLED]
    counts = collections.Counter(siblings(server.complete(n_predict=200, **OPEN | fields)["tokens"]))
    # The four chances vary a little from word to word.
    assert {sibling for sibling, count in counts.items() if count > 4} == expected
    assert server.metrics()[HOST_SAMPLED] - before == 200 * on_host


def test_the_host_draws_as_the_device_does(random_model):
    usual = {"temperature": 1.3, "seed": 5, "repeat_penalty": 1.2, "ignore_eos": True, "n_predict": 48, "n_probs": 2}
    with Server("run", random_model) as server:
        device = server.complete(**usual)
        host = server.complete(**usual, dry_multiplier=1, dry_allowed_length=1000)
        assert server.metrics()[HOST_SAMPLED] == 48
    assert host["completion_probabilities"] == device["completion_probabilities"]


def test_flags_set_the_defaults(model):
    with Server("serve", "-m", model, "-l", f"{ord('!')}+100", "--typical", "0.5") as server:
        assert "run on the host" in server.log
        assert server.complete()["content"] == "!" * 16
        assert "!" not in server.complete(logit_bias={}, typical_p=1)["content"]
        assert server.metrics()[HOST_SAMPLED] == 16


def test_chat_logprobs(server):
    assert chat(server).choices[0].logprobs is None
    assert [entry.top_logprobs for entry in chat(server, logprobs=True).choices[0].logprobs.content] == [[]] * 6

    (choice,) = chat(server, logprobs=True, top_logprobs=128).choices
    entries = choice.logprobs.content
    assert "".join(entry.token for entry in entries) == choice.message.content
    for entry in entries:
        chances = [math.exp(each.logprob) for each in entry.top_logprobs]
        assert (len(chances), chances) == (128, sorted(chances, reverse=True))
        assert chances[:4] == pytest.approx([0.6, 0.25, 0.1, 0.05], abs=0.1)
        assert sum(chances) == pytest.approx(1, abs=0.01)
        assert entry.top_logprobs[0].model_dump() == entry.model_dump(exclude={"top_logprobs"})
        assert bytes(entry.bytes) == entry.token.encode()

    choices = [chunk.choices[0] for chunk in chat(server, logprobs=True, top_logprobs=128, stream=True)]
    assert [each.logprobs and each.logprobs.content for each in choices] == [None, *([each] for each in entries), None]


def test_logprobs_are_the_models_own_whatever_the_samplers(server):
    (plain,) = server.complete(n_predict=1, n_probs=3)["completion_probabilities"]
    fields = {"logit_bias": [[plain["id"], False]], "temperature": 0.1, "top_k": 1}
    (steered,) = server.complete(n_predict=1, n_probs=3, **fields)["completion_probabilities"]
    assert steered.pop("top_logprobs") == plain["top_logprobs"]
    assert steered == plain["top_logprobs"][1]


def test_completion_logprobs_have_openais_columns(server):
    create = server.client.completions.create
    (choice,) = create(prompt=" b", logprobs=2, **GREEDY).choices
    columns = choice.logprobs
    assert "".join(columns.tokens) == choice.text
    assert columns.text_offset == [0, *itertools.accumulate(map(len, columns.tokens[:-1]))]
    assert columns.token_logprobs == [entry["logprob"] for entry in columns.content]
    for top, entry in zip(columns.top_logprobs, columns.content, strict=True):
        assert top == {each["token"]: each["logprob"] for each in entry["top_logprobs"]}

    *chunks, _ = (chunk.choices[0].logprobs for chunk in create(prompt=" b", logprobs=0, stream=True, **GREEDY))
    expected = zip(columns.text_offset, columns.tokens, columns.token_logprobs, strict=True)
    assert [(each.text_offset, each.top_logprobs) for each in chunks] == [([at], [{t: p}]) for at, t, p in expected]


def test_n_probs_streamed_and_not(server):
    assert "completion_probabilities" not in server.complete(n_probs=0)
    whole = server.complete(n_probs=2)
    assert [entry["id"] for entry in whole["completion_probabilities"]] == whole["tokens"]
    request = {"prompt": " b c d", "n_predict": 16, "temperature": 0, "n_probs": 2, "stream": True}
    *pieces, last = server.post("/completion", request | {"cache_prompt": False}).events
    assert [entry for each in pieces for entry in each["completion_probabilities"]] == whole["completion_probabilities"]
    assert "completion_probabilities" not in last


def test_a_token_without_text_of_its_own_still_has_an_entry(server):
    halves = {"logit_bias": {"195": 1000, "169": 950}, "frequency_penalty": 100, "max_tokens": 2, "logprobs": True}
    _, first, second, _ = (chunk.choices[0] for chunk in chat(server, stream=True, **halves))
    assert (first.delta.content, second.delta.content) == (None, "é")
    entries = first.logprobs.content + second.logprobs.content
    assert [(each.token, each.bytes) for each in entries] == [(r"bytes:\xc3", [195]), (r"bytes:\xa9", [169])]

    (end,) = chat(server, logit_bias={str(END_OF_TURN): 100}, logprobs=True).choices[0].logprobs.content
    assert (end.id, end.token, end.bytes) == (END_OF_TURN, "", [])
    assert -9999 <= end.logprob < -5
