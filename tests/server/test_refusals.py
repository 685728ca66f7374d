"""A client's mistake gets an error that names it, and a foreign page gets nothing."""

import json

import openai
import pytest

from tests.server.harness import Reply, Server, send

COMPLETION = {"prompt": " b", "n_predict": 1}
CHAT = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}
BEGUN = {"messages": [{"role": "assistant", "content": "Well"}]}

# name: (a value that we would have to honour, a neutral one)
UNSUPPORTED = {
    "dynatemp_range": (0.5, 0.0),
    "adaptive_target": (0.5, -1),
    "post_sampling_probs": (True, False),
    "n": (2, 1),
    "tools": ([{"type": "function", "function": {"name": "f"}}], []),
    "tool_choice": ("required", "auto"),
    "grammar_lazy": (True, False),
    "guided_json": ({}, None),
    "mirostat": (2, 0),
    "min_tokens": (5, 0),
    "samplers": (["infill"], ["temperature", "adaptive_p"]),
}


def assert_invalid(reply, cause):
    assert (reply.status, reply.error["type"]) == (400, "invalid_request_error")
    assert cause in reply.error["message"]


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_field_is_refused_unless_neutral(server, name):
    active, neutral = UNSUPPORTED[name]
    for path, body in [("/completion", COMPLETION), ("/v1/completions", COMPLETION), ("/v1/chat/completions", CHAT)]:
        assert_invalid(server.post(path, body | {name: active}), f"'{name}'")
        assert server.post(path, body | {name: neutral}).status == 200


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"prompt": None}, "'prompt' is required"),
        ({"prompt": ""}, "empty"),
        ({"prompt": [1, 2.5]}, "'prompt[1]'"),
        ({"prompt": [-1]}, "vocabulary"),
        ({"prompt": [2**32 + 5]}, "vocabulary"),
        ({"prompt": ["a", "b"]}, "several prompts"),
        ({"prompt": [[1], [2]]}, "several prompts"),
        ({"n_predict": -5}, "'n_predict'"),
        ({"temperature": -1}, "'temperature'"),
        ({"temperature": 1e300}, "'temperature'"),
        ({"top_p": 1.5}, "'top_p'"),
        ({"top_k": "many"}, "'top_k'"),
        ({"repeat_penalty": 0}, "'repeat_penalty'"),
        ({"presence_penalty": 1e300}, "'presence_penalty'"),
        ({"repeat_last_n": -2}, "'repeat_last_n'"),
        ({"logit_bias": {"1024": 1}}, "'logit_bias' names token 1024"),
        ({"logit_bias": {str(2**32 + 5): 1}}, "'logit_bias.4294967301'"),
        ({"logit_bias": {"5": True}}, "'logit_bias.5'"),
        ({"logit_bias": [[5]]}, "'logit_bias[0]'"),
        ({"typical_p": 2}, "'typical_p'"),
        ({"dry_multiplier": 1, "dry_base": 0.5}, "'dry_base'"),
        ({"dry_multiplier": 1, "dry_sequence_breakers": ["a"] * 257}, "'dry_sequence_breakers'"),
        ({"samplers": "k" * 33}, "'samplers' names more than 32"),
        ({"n_probs": 129}, "'n_probs' must be from 0 to 128"),
        ({"logprobs": -1}, "'logprobs'"),
        ({"top_logprobs": 2}, "'top_logprobs' needs 'logprobs'"),
        ({"stream": "yes"}, "'stream'"),
        ({"stop": ["a"] * 257}, "256"),
        ({"stop": "a" * 1025}, "1024"),
        ({"stream": True, "seed": 1.5}, "'seed'"),
    ],
)
def test_a_bad_completion(server, fields, cause):
    assert_invalid(server.post("/completion", COMPLETION | fields), cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "'messages'"),
        ({"messages": [{"content": "hi"}]}, "'messages[0].role' is required"),
        ({"messages": [{"role": "user"}]}, "'messages[0].content' is required"),
        ({"messages": [{"role": "tool", "content": "4"}]}, "none of the syntaxes"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "'messages[0].tool_calls[0].function.name'"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"chat_template_kwargs": {"enable_thinking": "false"}}, "'enable_thinking'"),
        ({"chat_template_kwargs": {"x": "a" * 2**20}}, "'chat_template_kwargs' is over 1 MiB"),
        ({"reasoning_format": "other"}, "'reasoning_format'"),
        ({"continue_final_message": True}, "'continue_final_message' needs"),
        ({"add_generation_prompt": False}, "'add_generation_prompt'"),
        (BEGUN | {"add_generation_prompt": True, "continue_final_message": True}, "'add_generation_prompt'"),
        (BEGUN | {"add_generation_prompt": False, "continue_final_message": False}, "'add_generation_prompt'"),
    ],
)
def test_a_bad_chat(server, fields, cause):
    assert_invalid(server.post("/v1/chat/completions", CHAT | fields), cause)


def test_no_value_of_any_field_is_a_server_error(server):
    names = "prompt messages max_tokens temperature top_k top_p min_p seed stop stream stream_options ignore_eos"
    names += " cache_prompt return_token_ids samplers chat_template_kwargs reasoning_effort reasoning_format"
    names += " logit_bias repeat_penalty repeat_last_n frequency_penalty typical_p top_n_sigma xtc_probability"
    names += " dry_multiplier dry_sequence_breakers logprobs top_logprobs n_probs"
    values = [None, True, -1, 0, 1e-300, 1e300, 2**64 - 1, "", "\0", [], [None], [[]], [{}], {}, {"": None}]
    for path in ("/v1/completions", "/v1/chat/completions"):
        for name in names.split():
            for value in values:
                reply = server.post(path, COMPLETION | CHAT | {name: value})
                assert reply.status in (200, 400), (name, value, reply.text)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "a"', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b'{"prompt": "a", "top_p": 1e999}', "not valid JSON"),
        (b"[1]", "JSON object"),
        (b"[" * 1_000_000, "64 deep"),
        ({str(key): 0 for key in range(1025)}, "1024 keys"),
        ({"prompt": [0] * 2**20}, "1048576 values"),
        ({"prompt": "a", "chat_template_kwargs": {"x": [{}] * 2**17}}, "131072 objects and arrays"),
    ],
    ids=["empty", "cut off", "not UTF-8", "overflow", "array", "deep", "wide", "many values", "many objects"],
)
def test_a_bad_body(server, body, cause):
    assert_invalid(server.post("/completion", body), cause)


@pytest.mark.parametrize("sent", ["whole", "chunked", "announced"])
def test_too_large_a_body(server, sent):
    body = b" " * (16 * 2**20 + 1)
    ways = {"whole": (body, {}), "chunked": (iter([body]), {}), "announced": (None, {"Content-Length": len(body)})}
    reply = server.post("/completion", *ways[sent])
    assert (reply.status, reply.error["message"]) == (413, "the body is larger than 16 MiB")


def test_a_body_is_json_whatever_its_type_says(server):
    body = b"\xef\xbb\xbf" + json.dumps(COMPLETION | {"unknown": "x" * 10_000}).encode()
    assert server.post("/completion", body, {"Content-Type": "application/x-www-form-urlencoded"}).status == 200
    assert_invalid(server.post("/completion", body, {"Content-Type": "multipart/form-data; boundary=x"}), "JSON")


@pytest.mark.parametrize("stream", [False, True])
def test_too_long_a_prompt(server, stream):
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as caught:
        server.client.completions.create(model="any", prompt=[300] * 300, stream=stream)
    error = caught.value.body
    assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == ("exceed_context_size_error", 300, 256)


@pytest.mark.parametrize("unit", [" ", "a", "a ", "<|im_end|>"])
def test_a_huge_text_is_not_counted_to_its_end(server, unit):
    text = unit * (2**22 // len(unit))
    body = {"prompt": text, "messages": [{"role": "user", "content": text}]}
    for path in ("/completion", "/v1/chat/completions"):
        error = server.post(path, body).error
        assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == ("exceed_context_size_error", 513, 256)
        assert "at least 513 tokens" in error["message"]


def test_the_limits_on_json_admit_long_prompts_and_conversations(server):
    assert server.post("/completion", {"prompt": [300] * 262_144}).error["n_prompt_tokens"] == 262_144
    messages = [{"role": "user", "content": [{"type": "text", "text": "hi"}]}] * 20_000
    assert server.post("/v1/chat/completions", {"messages": messages}).error["type"] == "exceed_context_size_error"


def test_an_unknown_path(server):
    for reply in (server.get("/completion"), server.post("/v1/embeddings", {"input": "a"})):
        assert (reply.status, reply.error["type"]) == (404, "not_found_error")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://foreign.example"},
        {"Origin": "null"},
        {"Host": "foreign.example"},
        {"Host": "127.0.0.1.example"},
    ],
)
def test_foreign_pages_are_refused(server, headers):
    for reply in (server.post("/completion", COMPLETION, headers), server.get("/v1/models", headers)):
        assert (reply.status, reply.error["type"]) == (403, "permission_error")
        assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize("host", ["localhost:8080", "LOCALHOST", "[::1]:8080"])
def test_local_names_are_accepted(server, host):
    assert server.get("/health", {"Host": host}).status == 200


def test_cors_origins_lets_in_those_it_names(model):
    with Server("serve", "-m", model, "--cors-origins", "https://Chat.example/, http://localhost:3000") as server:
        page = {"Origin": "https://chat.example", "Host": "chat.example"}
        asking = page | {"Access-Control-Request-Headers": "authorization"}
        preflight = Reply(send(server.port, "OPTIONS", "/completion", None, asking))
        assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
        reply = server.post("/completion", COMPLETION, page)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, page["Origin"])
        assert server.post("/completion", COMPLETION, {"Origin": "http://localhost:3001"}).status == 403

    with Server("serve", "-m", model, "--cors-origins", "*") as server:
        assert server.post("/completion", COMPLETION, page).status == 200
