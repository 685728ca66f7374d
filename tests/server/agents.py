"""Each API's official client behind one interface, as an agent would use it."""

import json
from dataclasses import dataclass, field

import anthropic

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}


@dataclass
class Answer:
    ending: str  # in the words of chat completions
    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments), which are None unless they are whole


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return None


class Agent:
    """Keeps a conversation. `ask` takes `choice` as "none", "required" or a tool's name."""

    def __init__(self, server, stream):
        self.server, self.stream = server, stream
        self.history = [{"role": "user", "content": "Weather?"}]
        self.call_ids = []
        self.prompt_tokens = self.cached_tokens = None

    def say(self, text):
        self.history.append({"role": "user", "content": text})


class Chat(Agent):
    def ask(self, script, choice="auto", parallel=True, limit=500, **extra):
        tools = [
            {"type": "function", "function": {"name": name, "description": "Tells.", "parameters": SCHEMA}}
            for name in ("weather", "tides")
        ]
        if choice not in ("auto", "none", "required"):
            choice = {"type": "function", "function": {"name": choice}}
        request = {"model": "any", "messages": [{"role": "system", "content": "Be brief."}, *self.history]}
        request |= {"tools": tools, "tool_choice": choice, "parallel_tool_calls": parallel, "max_tokens": limit}
        request["extra_body"] = self.server.saying(script) | extra
        completions = self.server.client.chat.completions
        if self.stream:
            with completions.stream(stream_options={"include_usage": True}, **request) as stream:
                reply = stream.until_done().current_completion_snapshot
        else:
            reply = completions.create(**request)
        message = reply.choices[0].message
        calls = message.tool_calls or []
        self.history.append(message.to_dict())
        self.call_ids = [call.id for call in calls]
        self.prompt_tokens = reply.usage.prompt_tokens
        self.cached_tokens = reply.usage.prompt_tokens_details.cached_tokens
        return Answer(
            reply.choices[0].finish_reason,
            getattr(message, "reasoning_content", ""),
            message.content or "",
            [(call.function.name, parsed(call.function.arguments)) for call in calls],
        )

    def report(self, result):
        self.history += [{"role": "tool", "tool_call_id": id, "content": result} for id in self.call_ids]


class Responses(Agent):
    def ask(self, script, choice="auto", parallel=True, limit=500, **extra):
        tools = [
            {"type": "function", "name": name, "description": "Tells.", "parameters": SCHEMA}
            for name in ("weather", "tides")
        ]
        if choice not in ("auto", "none", "required"):
            choice = {"type": "function", "name": choice}
        request = {"model": "any", "instructions": "Be brief.", "input": self.history, "max_output_tokens": limit}
        request |= {"tools": [*tools, {"type": "web_search"}], "tool_choice": choice, "parallel_tool_calls": parallel}
        request["extra_body"] = self.server.saying(script) | extra
        if self.stream:
            with self.server.client.responses.stream(**request) as stream:
                events = list(stream)
            reply = events[-1].response
            deltas = [event for event in events if event.type.endswith(".delta")]
            for index, item in enumerate(reply.output):
                whole = item.arguments if item.type == "function_call" else item.content[0].text
                assert "".join(event.delta for event in deltas if event.output_index == index) == whole
        else:
            reply = self.server.client.responses.create(**request)
        calls = [item for item in reply.output if item.type == "function_call"]
        self.history += [item.to_dict() for item in reply.output]
        self.call_ids = [call.call_id for call in calls]
        self.prompt_tokens = reply.usage.input_tokens
        self.cached_tokens = reply.usage.input_tokens_details.cached_tokens
        has_calls = any(call.status == "completed" for call in calls)
        return Answer(
            {"incomplete": "length", "completed": "tool_calls" if has_calls else "stop"}[reply.status],
            "".join(item.content[0].text for item in reply.output if item.type == "reasoning"),
            reply.output_text,
            [(call.name, parsed(call.arguments)) for call in calls],
        )

    def report(self, result):
        self.history += [{"type": "function_call_output", "call_id": id, "output": result} for id in self.call_ids]


def anthropic_client(server, key="unused"):
    return anthropic.Anthropic(base_url=f"http://127.0.0.1:{server.port}", api_key=key, max_retries=0)


class Messages(Agent):
    def ask(self, script, choice="auto", parallel=True, limit=500, **extra):
        tools = [{"name": name, "description": "Tells.", "input_schema": SCHEMA} for name in ("weather", "tides")]
        kinds = {"auto": {"type": "auto"}, "none": {"type": "none"}, "required": {"type": "any"}}
        choice = kinds.get(choice, {"type": "tool", "name": choice}) | {"disable_parallel_tool_use": not parallel}
        request = {"model": "any", "system": "Be brief.", "messages": self.history, "max_tokens": limit}
        request |= {"tools": [*tools, {"type": "web_search_20250305", "name": "web_search"}], "tool_choice": choice}
        request["extra_body"] = self.server.saying(script) | extra
        with anthropic_client(self.server) as client:
            if self.stream:
                with client.messages.stream(**request) as stream:
                    pieces = [event for event in stream if event.type == "content_block_delta"]
                    reply = stream.get_final_message()
            else:
                reply = client.messages.create(**request)
        calls = {index: block for index, block in enumerate(reply.content) if block.type == "tool_use"}

        def arguments(index):
            if self.stream:
                return parsed("".join(event.delta.partial_json for event in pieces if event.index == index))
            return calls[index].input or None

        self.history.append({"role": "assistant", "content": reply.content})
        self.call_ids = [call.id for call in calls.values()]
        self.cached_tokens = reply.usage.cache_read_input_tokens
        self.prompt_tokens = reply.usage.input_tokens + self.cached_tokens
        return Answer(
            {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length"}[reply.stop_reason],
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            "".join(block.text for block in reply.content if block.type == "text"),
            [(call.name, arguments(index)) for index, call in calls.items()],
        )

    def report(self, result):
        content = [{"type": "text", "text": result}]
        self.say([{"type": "tool_result", "tool_use_id": id, "content": content} for id in self.call_ids])
