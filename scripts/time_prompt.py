"""Times a local server as it parses, renders and tokenises a coding agent's conversation, made of this project's files.

python -m scripts.time_prompt PORT PID
"""

import argparse
import http.client
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
TOOLS = 30
RUNS = 50


def tool(index: int, prose: str) -> dict[str, Any]:
    sentences = prose[index * 1500 :]
    properties = {name: {"type": "string", "description": sentences[:150]} for name in ("path", "old", "new")}
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    return {"name": f"tool_{index}", "description": sentences[:1000], "input_schema": schema}


def request(turns: int, result_size: int) -> bytes:
    prose = "".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("docs/*.md")))
    code = "".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("src/**/*.cpp")))
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Read the project."}]
    for turn in range(turns):
        result = code[turn * result_size :][:result_size]
        thinking = {"type": "thinking", "thinking": prose[turn * 50 :][: result_size // 10]}
        call = {"type": "tool_use", "id": f"id_{turn}", "name": "tool_0", "input": {"path": f"src/{turn}.cpp"}}
        answer = {"type": "tool_result", "tool_use_id": f"id_{turn}", "content": result}
        messages += [{"role": "assistant", "content": [thinking, call]}, {"role": "user", "content": [answer]}]
    tools = [tool(index, prose) for index in range(TOOLS)]
    return json.dumps({"system": prose[:10_000], "tools": tools, "messages": messages}).encode()


def count_tokens(port: int, body: bytes) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/messages/count_tokens", body)
    reply = json.load(connection.getresponse())
    connection.close()
    if "error" in reply:
        raise SystemExit(reply["error"]["message"])
    return int(reply["input_tokens"])


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(port: int, pid: int, tokens: int, result_size: int) -> str:
    fixed, with_ten = (count_tokens(port, request(turns, result_size)) for turns in (0, 10))
    turns = 10 * (tokens - fixed) // (with_ten - fixed)
    while (counted := count_tokens(port, body := request(turns, result_size))) < tokens:
        turns += 1

    waits = []
    cpu_before = cpu_seconds(pid)
    for _ in range(RUNS):
        start = time.perf_counter()
        count_tokens(port, body)
        waits.append(time.perf_counter() - start)
    cpu = (cpu_seconds(pid) - cpu_before) / RUNS
    return f"{counted} tokens, {turns} calls: {cpu * 1e3:.1f} ms of CPU, {statistics.median(waits) * 1e3:.1f} ms wait"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("pid", type=int, help="the server's process, whose CPU time is read")
    parser.add_argument("--tokens", type=int, default=100_000)
    arguments = parser.parse_args()
    for result_size in (4000, 100):
        print(measure(arguments.port, arguments.pid, arguments.tokens, result_size))


if __name__ == "__main__":
    main()
