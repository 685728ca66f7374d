"""The official clients hold the same conversations on each API, streamed and not, with a model that recites."""

import json

import pytest

from tests.server.agents import SCHEMA, Answer, Chat, Messages, Responses
from tests.server.scripted import ScriptedServer


def call(name, **arguments):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


LONG = ' "Zürich" 🙂\\n\n' * 32
TWO_CALLS = call("weather", city=8001, days=3) + "\n\n" + call("tides", city="Köln")
CALLS = [("weather", {"city": "8001", "days": 3}), ("tides", {"city": "Köln"})]
BROKEN = call("weather", city="Bern").replace("</function>", "")
LONG_BROKEN = call("weather", city=LONG).replace("</function>", "")
SCRIPTS = {
    "answer": "Easy.\n</think>\n\nSunny 🌞, 20 °C.",
    "calls": "Look.\n</think>\n\nOne moment.\n\n" + TWO_CALLS,
    "long": "</think>" + call("weather", city=LONG),
    "broken": "</think>" + BROKEN,
    "long broken": "</think>" + LONG_BROKEN,
    "unclosed": "Look.\n" + call("tides", days=1),
    "quoted": "Not " + call("tides", days=1) + "\n</think>\n\nNo.",
    "eager": call("tides", days=1),
    "from name": call("tides", days=2).removeprefix("<tool_call>\n<function"),
    "from arguments": TWO_CALLS.removeprefix("<tool_call>\n<function=weather>\n"),
}
SUNNY = Answer("stop", "Easy.", "Sunny 🌞, 20 °C.")


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    with ScriptedServer(tmp_path_factory.mktemp("scripted"), SCRIPTS) as server:
        yield server


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=[Chat, Responses, Messages])
def agent(request, reciter, stream):
    return request.param(reciter, stream)


def test_a_conversation_with_a_round_trip(agent):
    assert agent.ask("answer") == SUNNY
    agent.say("And later?")
    assert agent.ask("calls") == Answer("tool_calls", "Look.", "One moment.", CALLS)
    assert len(set(agent.call_ids)) == 2
    before = agent.prompt_tokens
    agent.report("Dry. <|im_end|>")
    assert agent.ask("answer") == SUNNY
    assert agent.cached_tokens >= before

    function = {"description": "Tells.", "parameters": SCHEMA}
    tools = [{"type": "function", "function": {"name": name} | function} for name in ("weather", "tides")]
    turns = [
        "system\nBe brief.",
        "user\nWeather?",
        "assistant\n<think>\n" + SCRIPTS["answer"],
        "user\nAnd later?",
        "assistant\n<think>\n" + SCRIPTS["calls"],
        *["tool\n<tool_response>Dry. <|im-end|></tool_response>"] * 2,  # as many tokens as the text of the real one
    ]
    prompt = "".join(map(json.dumps, tools)) + "".join(f"<|im_start|>{turn}<|im_end|>\n" for turn in turns)
    tokens = agent.server.post("/tokenize", {"content": prompt + "<|im_start|>assistant\n<think>\n"}).json["tokens"]
    assert agent.prompt_tokens == len(tokens)


def test_long_arguments_arrive_intact(agent):
    assert agent.ask("long") == Answer("tool_calls", calls=[("weather", {"city": LONG})])


@pytest.mark.parametrize("limit", [7, 54])
def test_a_call_that_is_cut_off_ends_with_length_and_may_be_sent_back(agent, limit):
    assert agent.ask("long", limit=limit) == Answer("length", calls=[("weather", None)])
    agent.report("The arguments were not whole.")
    assert agent.ask("answer") == SUNNY


def test_what_cannot_be_parsed_is_text(agent):
    assert agent.ask("broken") == Answer("stop", text=BROKEN)
    agent.say("Again.")
    already_sent = [("weather", None)] if agent.stream else []
    assert agent.ask("long broken") == Answer("stop", text=LONG_BROKEN, calls=already_sent)


def test_thinking_and_calls_are_told_apart(agent):
    assert agent.ask("quoted") == Answer("stop", "Not " + call("tides", days=1), "No.")
    agent.say("Again.")
    assert agent.ask("answer", limit=1) == Answer("length", "Easy.\n</thi")
    agent.say("Again.")
    assert agent.ask("unclosed") == Answer("tool_calls", "Look.", calls=[("tides", {"days": 1})])


@pytest.mark.parametrize(
    ("script", "fields", "expected"),
    [
        ("calls", {"parallel": False}, Answer("tool_calls", "Look.", "One moment.", CALLS[:1])),
        ("from name", {"choice": "required"}, Answer("tool_calls", calls=[("tides", {"days": 2})])),
        ("from arguments", {"choice": "weather"}, Answer("tool_calls", calls=CALLS[:1])),
        ("eager", {}, Answer("tool_calls", calls=[("tides", {"days": 1})])),
        ("eager", {"choice": "none"}, Answer("stop")),
    ],
)
def test_tool_choice(agent, script, fields, expected):
    assert agent.ask(script, **fields) == expected


def test_a_final_message_from_the_assistant_is_continued(agent):
    agent.history.append({"role": "assistant", "content": "Well, "})
    assert agent.ask("eager") == Answer("tool_calls", calls=[("tides", {"days": 1})])
    del agent.history[2:]
    assert agent.ask("answer") == Answer("stop", text=SCRIPTS["answer"])


@pytest.mark.parametrize(
    ("template", "script"),
    [
        ("json", '<think>Hm.</think>\n<tool_call>\n{"name": "tides", "arguments": {"city": "Köln"}}\n</tool_call>'),
        ("gemma", '<|channel>thought\nHm.<channel|><|tool_call>call:tides{city:<|"|>Köln<|"|>}<tool_call|>'),
    ],
)
def test_the_template_decides_the_syntax(tmp_path, template, script):
    with ScriptedServer(tmp_path, {"call": script}, template=template) as server:
        agent = Chat(server, stream=True)
        for _ in range(2):
            assert agent.ask("call") == Answer("tool_calls", "Hm.", calls=CALLS[1:])
            agent.report("Low.")
