"""The limits of docs/limits.md that no other test reaches, from both sides, and files of the wrong kind."""

import json

import pytest

from tests.server.harness import Server, assert_fails, headway
from tests.server.scripted import TEMPLATES

CHAT = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}


@pytest.fixture(scope="module")
def caller(model):
    with Server("serve", "-m", model, "-c", "256", "--chat-template-file", TEMPLATES / "json.jinja") as started:
        yield started


def refusal(server, **fields):
    """None if the request is served."""
    reply = server.post("/completion", {"prompt": " b", "n_predict": 1} | fields)
    assert reply.status in (200, 400), reply.text
    return None if reply.status == 200 else reply.error["message"]


def test_headers(server):
    def status(extra):
        return server.get("/health", extra).status

    # The client adds Host and Accept-Encoding.
    assert [status({f"X-{n}": "y" for n in range(count)}) for count in (98, 99)] == [200, 400]
    assert [status({"X": "y" * size}) for size in (8000, 8200)] == [200, 400]
    assert "over 8 KiB" in server.get("/health", {"X": "y" * 8200}).error["message"]
    assert [server.get("/health?" + "y" * size).status for size in (8000, 8200)] == [200, 414]


def test_json_that_is_both_deep_and_wide_reaches_the_template_whole(caller):
    """Each object has its bulk first, which a parser that copies members as it goes would copy hundreds of times."""
    schema = [0] * 200_000
    for _ in range(58):
        schema = {"bulk": schema} | {str(key): 0 for key in range(300)}
    tools = [{"function": {"name": "f", "parameters": schema}}]
    assert json.dumps(schema) in caller.post("/apply-template", CHAT | {"tools": tools}).json["prompt"]


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ('root ::= Regex("' + "(" * 50_000 + "a" + ")" * 50_000 + '")', "'Regex' is not GBNF"),
        ("root ::= TagDispatch # x\n" + "(" * 4000, "'TagDispatch' is not GBNF"),
        ('root[capture="]"] ::= Regex("a")', "the attributes of 'root' are not GBNF"),
        ('root ::= "a"\0 | "b"', "zero byte"),
        ("root ::= r0\n" + "".join(f"r{n} ::= r{n + 1}\n" for n in range(4096)), "over 4096 rules and groups"),
        ("root ::= " + '("a")' * 4096, "over 4096 rules and groups"),
    ],
    ids=["regex", "tuples", "attributes", "zero byte", "rules", "groups"],
)
def test_a_grammar_that_would_overwhelm_its_compiler(server, grammar, cause):
    assert cause in refusal(server, grammar=grammar)


def test_a_grammar_that_takes_too_much_memory_to_compile(server):
    assert "the 1024 MiB for all schemas and grammars" in refusal(server, grammar="root ::= " + '"a"?' * 60_000)
    assert server.metrics()["headway:resident_memory_bytes"] < 2**29
    assert refusal(server, grammar='root ::= "a"?') is None


def test_a_message_that_is_too_ambiguous_to_continue(model):
    messages = [*CHAT["messages"], {"role": "assistant", "content": "a" * 20_000}]
    with Server("serve", "-m", model, "-c", "32768") as server:
        body = CHAT | {"messages": messages, "grammar": 'root ::= x\nx ::= x x | "a"'}
        reply = server.post("/v1/chat/completions", body)
    assert reply.status == 400
    assert "cannot be continued: the grammar takes over 1 s to follow" in reply.error["message"]


def test_only_rules_count_as_rules_and_only_names_as_names(server):
    grammar = '# Regex("\nroot ::= "\\"Regex(" [\\]Token(] my-Token\nmy-Token ::= "' + "(=" * 4096 + '"'
    assert refusal(server, grammar=grammar) is None
    assert refusal(server, grammar="root ::= " + '("a")' * 4095) is None


def test_counting_many_properties(server):
    def counting(properties, **bounds):
        return refusal(
            server, json_schema={"properties": {f"p{n}": {"type": "null"} for n in range(properties)}} | bounds
        )

    assert "over 16384 rules" in counting(200, minProperties=1)
    assert "over 16384 rules" in counting(200, maxProperties=100)
    assert counting(200, maxProperties=1) is None
    assert counting(200, minProperties=0) is None
    assert counting(10, minProperties=1) is None


@pytest.mark.parametrize("name", ["minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"])
def test_a_count_that_would_wrap_round(server, name):
    for count in (2**32 + 1, 1e39, -1, 1.5, "1"):
        schema = {"type": ["array", "string", "object"], name: count}
        assert f"'{name}' at # must be a whole number from 0 to 2147483647" in refusal(server, json_schema=schema)


def test_strict_tools_that_are_too_large(model):
    def strict(name, size):
        return {"function": {"name": name, "strict": True, "parameters": {"type": "object", "title": "a" * size}}}

    template = TEMPLATES / "json.jinja"
    with Server("serve", "-m", model, "-c", "200000", "--chat-template-file", template) as server:
        for tools, blamed in (
            ([strict("f", 1), strict("g", 2**18)], "tool 'g'"),
            ([strict(f"f{n}", 1) for n in range(2000)], "'tools'"),
        ):
            message = server.post("/v1/chat/completions", CHAT | {"tools": tools}).error["message"]
            assert message.startswith(blamed)
            assert "over 262144 bytes" in message


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "the chat template is empty"),
        (b"\xef\xbb\xbf\r\n", "the chat template is empty"),
        ("{{ messages }}".encode("utf-16"), "line 1 is not UTF-8"),
        ("{{ messages }}".encode("utf-16-le"), "line 1 is not UTF-8"),
        ("{{ messages }}\r\ncafé".encode("cp1252"), "line 2 is not UTF-8"),
    ],
    ids=["empty", "blank", "UTF-16", "UTF-16 without a mark", "Windows-1252"],
)
def test_a_template_file_of_the_wrong_kind(model, tmp_path, contents, cause):
    file = tmp_path / "chat.jinja"
    file.write_bytes(contents)
    assert_fails(headway("serve", "-m", model, "--port", "0", "--chat-template-file", file), f"chat.jinja: {cause}")
