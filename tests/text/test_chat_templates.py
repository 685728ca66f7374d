"""Published chat templates render byte for byte as under `transformers`."""

import itertools
import json

import pytest

from tests.text.text_driver import ROOT, assert_renders_match, smollm2_file

TEMPLATES = sorted((ROOT.parent / "shared/models/templates").glob("*.jinja"))

SEARCH_PARAMETERS = {
    "query": {"type": "string", "description": 'What to look for,\nin "any" language: é 日本 <b>&\''},
    "Limit": {"type": "integer", "description": "How many", "default": 10, "maximum": 2**64 - 1, "nullable": True},
    "order": {"type": "string", "description": "Sort order", "enum": ["new", "old"]},
    "weights": {"type": "array", "description": "Weights", "items": {"type": "number", "minimum": 1e-07}},
    "area": {
        "type": "object",
        "description": "Where",
        "properties": {"radius": {"type": "number", "description": "In km"}},
        "required": ["radius"],
    },
}


def tool(name, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": parameters}}


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


TOOLS = [tool("search", SEARCH_PARAMETERS), tool("clock", {})]
ARGUMENTS = {"query": "a\n'b'", "Limit": 3, "weights": [0.5, 2.0], "area": {"radius": None, "exact": True}}
SYSTEM = say("system", " Be brief.\u3000\n")
USER = say("user", "Grüße! {{ 1 + 1 }} 🙂\r\n")
CALLS = [call("call00001", "search", ARGUMENTS), call("call00002", "clock", {})]
RESULTS = [
    say("tool", '{"hits": []}', tool_call_id="call00001", name="search"),
    say("tool", "noon", tool_call_id="call00002", name="clock"),
]

CONVERSATIONS = [
    [USER],
    [SYSTEM, USER],
    [SYSTEM, USER, say("assistant", "Hello.", reasoning_content="\nA greeting.\n"), USER],
    [USER, say("assistant", "<think>\nHm.\n</think>\n\nYes."), USER, say("assistant", "<think>a</think>b")],
    [SYSTEM, USER, say("assistant", "", tool_calls=CALLS, reasoning_content="Look it up."), *RESULTS],
    [USER, say("assistant", "Wait.", tool_calls=CALLS[:1]), RESULTS[0], say("assistant", "Nothing."), USER],
    [USER, say("assistant", None, tool_calls=CALLS), *RESULTS],
    [USER, say("assistant", "", tool_calls=[call("call00001", "search", json.dumps(ARGUMENTS))]), RESULTS[0]],
    [say("user", [{"type": "text", "text": "What is "}, {"type": "image"}, {"type": "text", "text": "this?"}])],
    [SYSTEM, say("developer", "Use French."), USER],
    [USER, SYSTEM, USER],
    [say("narrator", "Once upon a time")],
    [],
]

OPTIONS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False, "tools": None},
    {"add_generation_prompt": True, "tools": TOOLS},
    {"add_generation_prompt": True, "tools": TOOLS, "enable_thinking": True, "reasoning_effort": "low"},
    {"add_generation_prompt": True, "enable_thinking": False, "preserve_thinking": False},
    {"add_generation_prompt": True, "add_vision_id": True, "reasoning_effort": "unheard of"},
]


def assert_template_matches(source):
    renders = [
        (source, {"messages": messages, "bos_token": "<s>", "eos_token": "</s>", **options})
        for messages, options in itertools.product(CONVERSATIONS, OPTIONS)
    ]
    results = assert_renders_match(renders)
    assert sum("text" in result for result in results) > len(results) / 3


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_shared_template(path):
    assert_template_matches(path.read_text(encoding="utf-8"))


def test_smollm2():
    assert_template_matches(json.loads(smollm2_file("tokenizer_config.json"))["chat_template"])
