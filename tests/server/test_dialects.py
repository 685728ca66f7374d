"""What is particular to Anthropic's API, the Responses API and the endpoints that generate nothing."""

import copy
import json

import anthropic
import openai
import pytest

from tests.server.agents import SCHEMA, anthropic_client
from tests.server.harness import Server
from tests.server.scripted import ScriptedServer

HELLO = [{"role": "user", "content": "Hello"}]
CALL = "<tool_call>\n<function=f>\n<parameter=days>\n1\n</parameter>\n</function>\n</tool_call>"
FUNCTION = {"name": "f", "description": "Does.", "parameters": SCHEMA}

MESSAGES = {
    "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1a2b3;"}, {"type": "text", "text": "Rules."}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral"}}]},
        {"role": "system", "content": "Late."},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": ""},
                {"type": "tool_use", "id": "a", "name": "f", "input": {"days": 1}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "No.", "is_error": True}]},
    ],
    "tools": [{"type": "custom", "name": "f", "description": "Does.", "input_schema": SCHEMA}],
    "tool_choice": {"type": "auto"},
    "thinking": {"type": "enabled", "budget_tokens": 63_999},
    "output_config": {"effort": "high"},
    "metadata": {"user_id": "a"},
    "context_management": {"edits": []},
    "max_tokens": 64_000,
}
RESPONSES = {
    "instructions": "Rules.",
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Go."}]},
        {"type": "message", "role": "developer", "content": "Late."},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": None},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": '{"days": 1}'},
        {"type": "function_call_output", "call_id": "a", "output": "Error: No."},
    ],
    "tools": [{"type": "function", "strict": False} | FUNCTION, {"type": "custom", "name": "patch"}],
    "tool_choice": "auto",
    "reasoning": {"effort": "max", "summary": "auto"},
    "text": {"format": {"type": "text"}},
    "include": ["reasoning.encrypted_content"],
    "store": False,
}
CHAT = {
    "messages": [
        {"role": "system", "content": "Rules."},
        {"role": "user", "content": "Go."},
        {"role": "developer", "content": "Late."},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hm.",
            "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"days": 1}'}}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "Error: No."},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
    "tool_choice": "auto",
    "reasoning_effort": "xhigh",
}
TRAFFIC = {"/v1/messages": MESSAGES, "/v1/responses": RESPONSES, "/v1/chat/completions": CHAT}


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    scripts = {"all": "Let me think.\n</think>\n\nHalt é! here.\n\n" + CALL}
    with ScriptedServer(tmp_path_factory.mktemp("scripted"), scripts, "-np", "1") as server:
        yield server


def names_of(reply):
    """The names of a stream's events, each of a run once. They must be the types in their data."""
    names = [line.removeprefix("event: ") for line in reply.text.splitlines() if line.startswith("event: ")]
    assert names == [event["type"] for event in reply.events]
    return [name for name, before in zip(names, [None, *names], strict=False) if name != before]


def test_the_same_conversation_is_the_same_prompt_on_each_api(reciter):
    prompt = reciter.post("/apply-template", CHAT).json["prompt"]
    assert prompt.startswith("xhigh{") and "user\nGo.\n\nLate.<|im_end|>" in prompt and CALL in prompt
    size = len(reciter.post("/tokenize", {"content": prompt}).json["tokens"])
    assert reciter.post("/v1/messages/count_tokens?beta=true", MESSAGES).json == {"input_tokens": size}
    reciter.post("/v1/chat/completions", CHAT)
    restamped = json.loads(json.dumps(MESSAGES).replace("1a2b3", "fffff"))
    for path, body in [("/v1/messages?beta=true", restamped), ("/responses", RESPONSES)]:
        timings = reciter.post(path, body).json["timings"]
        assert (timings["cache_n"], timings["prompt_n"]) == (size - 1, 1)


def test_the_events_of_a_message(reciter):
    reply = reciter.post("/v1/messages", MESSAGES | reciter.saying("all") | {"stream": True})
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert names_of(reply) == ["message_start", *block * 3, "message_delta", "message_stop"]
    kinds = [event["content_block"]["type"] for event in reply.events if "content_block" in event]
    assert kinds == ["thinking", "text", "tool_use"]


def test_the_events_of_a_response(reciter):
    reply = reciter.post("/v1/responses", RESPONSES | reciter.saying("all") | {"stream": True})
    expected = ["created", "in_progress"]
    for kind in ("reasoning_text", "output_text", "function_call_arguments"):
        inner = [f"{kind}.delta", f"{kind}.done"]
        if kind.endswith("text"):
            inner = ["content_part.added", *inner, "content_part.done"]
        expected += ["output_item.added", *inner, "output_item.done"]
    assert names_of(reply) == [f"response.{name}" for name in [*expected, "completed"]]
    assert [event["sequence_number"] for event in reply.events] == list(range(len(reply.events)))
    response = reply.events[-1]["response"]
    assert [event["item"] for event in reply.events if event["type"].endswith("item.done")] == response["output"]
    assert openai.types.responses.Response.model_validate(response).usage.output_tokens_details.reasoning_tokens == 2


def test_stop_sequences_and_thinking_turned_off(reciter):
    request = {"model": "any", "max_tokens": 99, "messages": HELLO, "extra_body": reciter.saying("all")}
    request |= {"stop_sequences": ["é! h"], "thinking": {"type": "disabled"}}
    with anthropic_client(reciter) as client, client.messages.stream(**request) as stream:
        for reply in (stream.get_final_message(), client.messages.create(**request)):
            assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "é! h")
            assert [block.text for block in reply.content] == ["Let me think.\n</think>\n\nHalt "]


def test_tokens_are_counted_past_the_context_but_not_generated(reciter):
    request = {"model": "any", "messages": [{"role": "user", "content": "b" * 5000}]}
    with anthropic_client(reciter) as client:
        size = client.messages.count_tokens(**request).input_tokens
        with pytest.raises(anthropic.BadRequestError, match=f"prompt is too long: {size} tokens > 4095 maximum"):
            client.messages.create(max_tokens=1, **request)


IMAGE = [{"role": "user", "content": [{"type": "image"}]}]


def test_no_tool_result_makes_a_conversation_unusable(reciter):
    def prompt_with(content):
        messages = [*CHAT["messages"][:-1], CHAT["messages"][-1] | {"content": content}]
        return reciter.post("/apply-template", CHAT | {"messages": messages}).json["prompt"]

    assert "a\n[image_url omitted" in prompt_with([{"type": "text", "text": "a"}, {"type": "image_url"}])
    assert "\ufffd\U0001f600\ufffd \\ud83d\ufffd" in prompt_with("\ud83d\U0001f600\ude00 \\ud83d\ud83d")
    results = [{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image"}]}]}]
    assert reciter.post("/v1/messages/count_tokens", {"messages": results}).status == 200
    output = {"type": "function_call_output", "output": [{"type": "input_image"}]}
    assert reciter.post("/v1/responses", {"input": [output], "max_output_tokens": 1}).status == 200


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/v1/messages", {"thinking": {"type": "enabled", "budget_tokens": -2}}, "'thinking.budget_tokens'"),
        ("/v1/messages", {"output_config": {"format": {"type": "json_schema"}}}, "'output_config.format.schema'"),
        ("/v1/messages", {"tool_choice": {"type": "tool", "name": "g"}}, "names 'g'"),
        ("/v1/messages", {"mcp_servers": [{}]}, "'mcp_servers'"),
        ("/v1/messages", {"n_probs": 1}, "'n_probs'"),
        ("/v1/messages", {"messages": IMAGE}, "'messages[0].content[0].type' is image"),
        ("/v1/messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "'tools[0].type' is bash_"),
        ("/v1/responses", {"previous_response_id": "resp_1"}, "'previous_response_id'"),
        ("/v1/responses", {"text": {"format": {"type": "yaml"}}}, "'text.format.type'"),
        ("/v1/responses", {"include": ["message.output_text.logprobs"]}, "'include'"),
        ("/v1/responses", {"input": [{"type": "item_reference"}]}, "'input[0].type' is item_reference"),
        ("/v1/responses", {"input": [{"type": "function_call", "name": "f" * 257}]}, "'input[0].name' is over 256"),
        ("/v1/responses", {"tool_choice": {"type": "web_search"}}, "'tool_choice.type'"),
        ("/v1/responses", {"tool_choice": "required", "tools": [{"type": "web_search"}]}, "has no function"),
        ("/v1/chat/completions", {"tool_choice": "always"}, "'tool_choice'"),
        ("/v1/chat/completions", {"tool_choice": {"type": "function", "function": {"name": ""}}}, "function.name'"),
        ("/v1/chat/completions", {"tools": [{"function": {"name": "a<b"}}]}, "'tools[0].function.name' is 'a<b'"),
        ("/v1/chat/completions", {"tools": CHAT["tools"] * 4097}, "more than 4096"),
        ("/v1/chat/completions", {"messages": CHAT["messages"][:-1]}, "their results must follow"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(reciter, path, fields, cause):
    reply = reciter.post(path, TRAFFIC[path] | fields)
    assert (reply.status, reply.json["error"]["type"]) == (400, "invalid_request_error")
    assert cause in reply.json["error"]["message"]


def test_arguments_share_the_limits_on_json(reciter):
    body = copy.deepcopy(RESPONSES)
    body["input"][3]["arguments"] = json.dumps({"a": [[]] * 2**16})
    body["input"] *= 2
    assert "131072 objects and arrays" in reciter.post("/v1/responses", body).error["message"]


def variants(value, replacement):
    """`value` with each place in it replaced in turn."""
    places = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for place in places:
        for inner in [replacement, *variants(value[place], replacement)]:
            changed = copy.copy(value)
            changed[place] = inner
            yield changed


@pytest.mark.parametrize("path", TRAFFIC)
def test_no_value_anywhere_in_an_agents_request_is_a_server_error(reciter, path):
    for replacement in [None, 1, "", "{", [], [None], {}]:
        for body in variants(TRAFFIC[path], replacement):
            reply = reciter.post(path, body | {"n_predict": 0})
            assert reply.status in (200, 400), (body, reply.text)


def test_errors_have_anthropics_shape_whoever_raises_them(model):
    with Server("serve", "-m", model, "--api-key", "secret") as server:
        key = {"X-Api-Key": "secret"}
        for reply, status, kind in [
            (server.post("/v1/messages", {}), 401, "authentication_error"),
            (server.post("/v1/messages", b"{", key), 400, "invalid_request_error"),
            (server.post("/v1/messages/batches", {}, key), 404, "not_found_error"),
            (server.post("/v1/messages", None, key | {"Content-Length": 2**25}), 413, "request_too_large"),
        ]:
            assert (reply.status, reply.json["type"], reply.json["error"]["type"]) == (status, "error", kind)


@pytest.mark.parametrize(
    ("path", "fields", "opening", "sign_of_life", "failure"),
    [
        ("/v1/messages", {"messages": HELLO}, "message_start", "ping", "error"),
        ("/v1/responses", {"input": "Hello"}, "response.created", "response.in_progress", "response.failed"),
    ],
)
def test_a_queued_stream_shows_life_and_ends_in_its_own_way(model, path, fields, opening, sign_of_life, failure):
    body = fields | {"stream": True, "max_tokens": -1}
    with Server("serve", "-m", model, "-c", "200000", "-np", "1", "--sse-ping-interval", "0.01") as server:
        running = server.send(path, body)
        server.wait_for_requests(1)
        cancelled, queued = server.send(path, body), server.send(path, body)
        server.wait_for_requests(1, queued=2)
        cancelled.close()
        server.wait_for_requests(1, queued=1)
        lines = (line.decode() for line in queued.getresponse())
        events = (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))
        assert [next(events)["type"] for _ in range(4)] == [opening, *[sign_of_life] * 3]
        server.process.terminate()
        *_, last = events
        assert (last["type"], last.get("response", last)["error"]["message"]) == (
            failure,
            "the server is shutting down",
        )
        running.close()
        server.process.wait()


def test_tokenize_and_detokenize(server):
    def tokenize(content, **fields):
        return server.post("/tokenize", {"content": content} | fields).json["tokens"]

    text = " b<|im_end|>é"
    assert tokenize(text) == [256, 1022, 0xC3, 0xA9]
    assert [token["piece"] for token in tokenize(text, with_pieces=True)] == [" b", "<|im_end|>", [0xC3], [0xA9]]
    assert tokenize("<|im_end|>", parse_special=False) == list(b"<|im_end|>")
    assert server.post("/detokenize", {"tokens": [*tokenize(text), 0xC3]}).json == {"content": text + "\ufffd"}
    assert "'tokens[1]' must be from 0 to 1023" in server.post("/detokenize", {"tokens": [0, 1024]}).error["message"]
    assert "more than 1048576 tokens" in server.post("/tokenize", {"content": "a" * 2**21}).error["message"]
