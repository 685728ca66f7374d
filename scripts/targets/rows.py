"""The speed targets: what each row runs, and how its figure follows from the reports of `headway bench`."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Report = dict[str, Any]
Cases = dict[str, float]


@dataclass(frozen=True)
class Server:
    preset: str
    flags: str
    context: int = 16_384
    streams: int = 1
    drafts: bool = False


@dataclass(frozen=True)
class Run:
    server: Server
    prompt: int = 4096
    output: int = 512
    table: str = "warm"
    sampled: bool = False
    variants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str  # with "x", must and aim are ratios to a peer's tokens a second
    must: float
    aim: float
    runs: tuple[Run, ...]
    read: Callable[..., Cases]  # from a report for each run; the worst case counts

    def worst(self, cases: Cases) -> float:
        return min(cases.values()) if self.aim > self.must else max(cases.values())

    def of_must(self, figure: float) -> float:
        """Above 1 is better, also where the figure is a time."""
        return figure / self.must if self.aim > self.must else self.must / figure

    def figure(self, cases: Cases, peer: float | None) -> float | None:
        if self.unit != "x":
            return self.worst(cases)
        return self.worst(cases) / peer if peer else None

    def show(self, figure: float) -> str:
        number = f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
        return number + self.unit if self.unit in ("x", "%", "") else f"{number} {self.unit}"


def figures(report: Report, key: str, *, cold: bool = False) -> Cases:
    tables = ["cold"] if cold else ["warm", None]
    found = {each["request"]: each["figures"][key] for each in report["series"] if each["table"] in tables}
    if not found or None in found.values():
        raise LookupError(" ".join([f"the report has no {'cold ' * cold}{key}.", *report["notes"]]))
    return {request: spread["median"] for request, spread in found.items()}


def decode(report: Report) -> Cases:
    return figures(report, "decode_per_second")


def prefill(report: Report) -> Cases:
    return {"greedy": figures(report, "prefill_per_second")["greedy"]}


def first_token(report: Report) -> Cases:
    return figures(report, "first_token_ms")


def idle(report: Report) -> Cases:
    return figures(report, "idle_per_step_us")


def ready(report: Report) -> Cases:
    return {"start": report["ready_seconds"]}


def of_shallow(deep: Report, shallow: Report) -> Cases:
    return {"greedy": 100 * decode(deep)["greedy"] / decode(shallow)["greedy"]}


def of_warm(report: Report) -> Cases:
    return {request: 100 * share for request, share in figures(report, "decode_share_of_warm", cold=True).items()}


def of_disk(report: Report) -> Cases:
    rate, disk = (figures(report, key, cold=True) for key in ("prefill_per_second", "disk_tokens_per_second"))
    return {f"{each} ({rate[each]:,.0f} of {disk[each]:,.0f})": 100 * rate[each] / disk[each] for each in rate}


def of_plain(report: Report) -> Cases:
    plain, *variants = decode(report).values()
    return {name: 100 * rate / plain for name, rate in zip(VARIANTS, variants, strict=True)}


def gap(key: str) -> Callable[[Report, Report], Cases]:
    def over_median(_: Report, report: Report) -> Cases:
        # Tokens that arrive in bunches have a median gap of zero, which misses any target.
        median = figures(report, "gap_p50_ms")["greedy"]
        return {"greedy": figures(report, key)["greedy"] / median if median else math.inf}

    return over_median


VARIANTS = {
    "penalties": {"repeat_penalty": 1.1, "presence_penalty": 0.5},
    "logprobs": {"n_probs": 5},
    "schema": {"json_schema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}},
    "budget": {"prompt": "<think>", "reasoning_budget_tokens": 200},
}

QWEN, GEMMA, FLASH, FLASH_Q4 = "qwen35-35b", "gemma4-e4b", "flash-next-iq3", "flash-next-q4"

qwen = Run(Server(QWEN, "-ub 4096"), sampled=True)
short_prompt = Run(qwen.server, prompt=128, output=16)
four_streams = Run(Server(QWEN, "-ub 1024", streams=4), prompt=256)
qwen_small = Run(Server(QWEN, "-ub 1024 --vram-limit 8192"), sampled=True)
cpu = Run(Server(QWEN, "-ub 512 -dev none -t 16"), prompt=512, output=256)
gemma = Run(Server(GEMMA, "-ub 4096 -lzm on"), sampled=True)
# With several chunks to a prompt, one's rows are read while another is computed. These make five even ones.
flash = Run(Server(FLASH, "-ub 832"), table="both", sampled=True)
variants = Run(flash.server, prompt=256, output=256, variants=tuple(map(json.dumps, VARIANTS.values())))
drafted = Run(Server(FLASH, "-ub 4096", drafts=True), sampled=True)
# This prompt covers the whole ladder, so all greedy output after it finds its rows warm, with no request sent twice.
deep = Run(Server(FLASH, "-ub 8192", context=131_072 + 512), prompt=131_072, table="as-is")
shallow = Run(deep.server, table="as-is")
long_output = Run(deep.server, output=8192, table="as-is")
chunk = Run(deep.server, prompt=8192, output=2)
small = Run(Server(FLASH, "-ub 1024 --vram-limit 16384"), sampled=True)
small_drafted = Run(Server(FLASH, small.server.flags, drafts=True), sampled=True)
small_chunk = Run(Server(FLASH, "-ub 8192 --vram-limit 16384"), prompt=8192, output=2)
flash_q4 = Run(Server(FLASH_Q4, "-ub 1024"), sampled=True)

RATE = "tokens/s"
ROWS = [
    Row("1", "qwen35-35b decode", "x", 2.2, 3, (qwen,), decode),
    Row("2", "gemma4-e4b decode, lazy table", "x", 2, 2.7, (gemma,), decode),
    Row("3a", "Flash Next decode", RATE, 250, 300, (flash,), decode),
    Row("3b", "flash-next-q4 decode", RATE, 250, 300, (flash_q4,), decode),
    Row("4", "Flash Next decode with MTP", RATE, 400, 530, (drafted,), decode),
    Row("5", "Flash Next decode at 128K, of 4K", "%", 85, 92, (deep, shallow), of_shallow),
    Row("6", "qwen35-35b decode, four streams", "x", 3, 4.5, (four_streams,), decode),
    Row("7", "qwen35-35b decode in 8 GiB", RATE, 200, 290, (qwen_small,), decode),
    Row("8a", "Flash Next decode in 16 GiB", RATE, 135, 180, (small,), decode),
    Row("8b", "Flash Next decode in 16 GiB with MTP", RATE, 150, 200, (small_drafted,), decode),
    Row("9a", "qwen35-35b prefill", "x", 2, 3, (qwen,), prefill),
    Row("9b", "gemma4-e4b prefill", "x", 2, 3, (gemma,), prefill),
    Row("10a", "Flash Next prefill of 8K", RATE, 14_000, 28_000, (chunk,), prefill),
    Row("10b", "Flash Next prefill of 8K in 16 GiB", RATE, 5000, 7500, (small_chunk,), prefill),
    Row("11", "qwen35-35b first token, 128-token prompt", "ms", 25, 15, (short_prompt,), first_token),
    Row("12", "Flash Next cold decode, of warm", "%", 90, 95, (flash,), of_warm),
    Row("13", "Flash Next cold prefill, of the disk's rate", "%", 85, 95, (flash,), of_disk),
    Row("14", "Flash Next GPU idle time a step", "µs", 15, 3, (flash,), idle),
    Row("15a", "Flash Next token gap, p99 over median", "", 1.1, 1.05, (deep, long_output), gap("gap_p99_ms")),
    Row("15b", "Flash Next token gap, worst over median", "", 2, 1.3, (deep, long_output), gap("gap_worst_ms")),
    Row("16", "Flash Next decode with extras, of plain", "%", 95, 98, (variants,), of_plain),
    Row("17a", "qwen35-35b decode on the CPU", RATE, 27, 31, (cpu,), decode),
    Row("17b", "qwen35-35b prefill of 512 on the CPU", "x", 2, 3, (cpu,), prefill),
    Row("18", "Flash Next ready to serve", "s", 20, 8, (flash,), ready),
]


def read_peer(text: str) -> tuple[str, float]:
    name, rate = text.split("=")
    if float(rate) <= 0 or not any(row.name == name and row.unit == "x" for row in ROWS):
        raise ValueError(text)
    return name, float(rate)


PEER_HELP = "a peer's tokens a second, for the rows " + ", ".join(row.name for row in ROWS if row.unit == "x")
