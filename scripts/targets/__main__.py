"""Measures Headway against its speed targets, on stand-in models that it makes and deletes one at a time.

python3 -m scripts.targets --binary build/headway --weights /dev/shm --tables /var/tmp --output targets.json
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scripts.local_server import ServerError, running
from scripts.targets.rows import FLASH, FLASH_Q4, GEMMA, PEER_HELP, QWEN, ROWS, Report, Row, Run, Server, read_peer

TINY_PRESETS = {QWEN: "tiny-qwen35moe", GEMMA: "tiny-gemma4", FLASH: "tiny", FLASH_Q4: "tiny"}
TINY_TOKENS = 64
# A variable of the server could change what is measured.
VARIABLES = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}


class CommandError(Exception):
    pass


def verdict(row: Row, cases: dict[str, float], peer: float | None) -> str:
    bounds = f"must {row.show(row.must)}, aim {row.show(row.aim)}"
    detail = ", ".join(f"{name} {value:,.2f}" for name, value in cases.items())
    if (figure := row.figure(cases, peer)) is None:
        return f"{row.worst(cases):,.0f} tokens/s ({bounds}), no --peer given; {detail}"
    share = row.of_must(figure)
    word = "AIM MET" if share >= row.of_must(row.aim) else "must met" if share >= 1 else "SHORT"
    return f"{row.show(figure)} ({bounds}) {word}; {detail}"


class Survey:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given = given
        self.began = time.monotonic()
        self.open_rows: list[Row] = given.rows
        self.reports: dict[Run, Report] = {}
        self.results: dict[str, Any] = {"tiny": given.tiny, "layers": given.layers, "peers": dict(given.peer)}
        self.results |= {"rows": {}, "runs": [], "failures": []}

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self.began:4.0f} s  {text}", flush=True)

    def save(self) -> None:
        partial = self.given.output.with_name(self.given.output.name + ".partial")
        partial.write_text(json.dumps(self.results, indent=1) + "\n")
        partial.replace(self.given.output)

    @contextmanager
    def noting_failure(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (CommandError, ServerError, LookupError, subprocess.TimeoutExpired) as error:
            self.say(f"FAILED {subject}: {error}")
            self.results["failures"].append(f"{subject}: {error}")
        self.save()

    def headway(self, *arguments: str, timeout: float | None = None) -> str:
        done = subprocess.run([self.given.binary, *arguments], capture_output=True, text=True, timeout=timeout)
        if done.returncode != 0:
            raise CommandError(f"{done.stderr[-1000:]}headway {arguments[0]} ended with status {done.returncode}")
        return done.stdout

    def tokens(self, count: int) -> str:
        return str(min(count, TINY_TOKENS) if self.given.tiny else count)

    @contextmanager
    def model(self, preset: str, *, with_head: bool) -> Iterator[str]:
        given = self.given
        if existing := dict(given.model).get(preset):
            yield existing
            return
        with (
            tempfile.TemporaryDirectory(dir=given.weights) as weights,
            tempfile.TemporaryDirectory(dir=given.tables) as tables,
        ):
            flags = ["-o", weights, *(["--mtp", "0.7"] if with_head else [])]
            flags += ["--layers", str(given.layers)] if given.layers else []
            flags += ["--table-output", tables] if preset in (FLASH, FLASH_Q4) and not given.tiny else []
            yield self.headway("synth", TINY_PRESETS[preset] if given.tiny else preset, *flags).splitlines()[-1]

    def bench(self, model: str, url: str, run: Run) -> Report:
        flags = ["-p", self.tokens(run.prompt), "-n", self.tokens(run.output), "-np", str(run.server.streams)]
        flags += ["-r", str(self.given.repeats), "--table", run.table, *(["--sampled"] if run.sampled else [])]
        flags += [word for fields in run.variants for word in ("--request", fields)]
        with tempfile.TemporaryDirectory() as folder:
            patience = self.given.patience * self.given.repeats
            self.headway("bench", model, "--url", url, *flags, "-o", folder, timeout=patience)
            report: Report = json.loads(next(Path(folder).glob("*.json")).read_bytes())
        for series in report["series"]:
            series["counters"] = [repeat["counters"] for repeat in series.pop("repeats")]
        return report | {"bench_flags": shlex.join(flags)}

    def serve(self, model: str, server: Server, runs: list[Run]) -> None:
        flags = [
            "-c",
            str(1024 if self.given.tiny else server.context),
            "-np",
            str(server.streams),
            *server.flags.split(),
        ]
        flags += ["--spec-type", "draft-mtp" if server.drafts else "none", *self.given.flags]
        self.say(f"run {Path(model).name} {shlex.join(flags)}")
        start = time.monotonic()
        with running(self.given.binary, [model, *flags], VARIABLES) as url:
            facts = {"serve_flags": shlex.join(flags), "ready_seconds": time.monotonic() - start}
            for run in runs:
                with self.noting_failure(f"bench -p {run.prompt} -n {run.output}"):
                    self.reports[run] = self.bench(model, url, run) | facts
                    self.results["runs"].append(self.reports[run])
                self.close_rows()

    def close_rows(self) -> None:
        for row in [row for row in self.open_rows if all(run in self.reports for run in row.runs)]:
            self.open_rows.remove(row)
            reports = [self.reports[run] for run in row.runs]
            with self.noting_failure(f"row {row.name}"):
                cases = row.read(*reports)
                runs = [self.results["runs"].index(report) for report in reports]
                self.results["rows"][row.name] = {
                    "cases": cases,
                    "device": reports[0]["setups"][0]["device"],
                    "runs": runs,
                }
                self.say(f"  {row.name:>3} {row.title}: {verdict(row, cases, self.results['peers'].get(row.name))}")

    def measure(self) -> None:
        """Rows share their runs, runs their server, and servers their model."""
        plan: dict[str, dict[Server, list[Run]]] = {}
        for run in dict.fromkeys(run for row in self.open_rows for run in row.runs):
            plan.setdefault(run.server.preset, {}).setdefault(run.server, []).append(run)
        self.save()
        for preset, servers in plan.items():
            self.say(f"model for {preset}")
            with self.noting_failure(preset), self.model(preset, with_head=any(s.drafts for s in servers)) as model:
                if not self.given.tiny:
                    os.sync()  # Pages that are still to be written would busy the disk, and cannot be dropped.
                for server, runs in servers.items():
                    with self.noting_failure("server"):
                        self.serve(model, server, runs)
        self.say(f"these figures, all from stand-in weights, are in {self.given.output}")


def read_rows(text: str) -> list[Row]:
    names = text.lower().replace(",", " ").split()
    if unknown := [name for name in names if not any(name in (row.name, row.name.rstrip("ab")) for row in ROWS)]:
        raise argparse.ArgumentTypeError(f"there is no row {unknown[0]}")
    return [row for row in ROWS if row.name in names or row.name.rstrip("ab") in names]


def read_model(text: str) -> tuple[str, str]:
    preset, _, file = text.partition("=")
    if preset not in TINY_PRESETS or not Path(file).is_file():
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(TINY_PRESETS)}, then = and a file that exists")
    return preset, file


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.epilog = "rows:\n" + "\n".join(f"  {row.name:4}{row.title}" for row in ROWS)
    add = parser.add_argument
    add("--binary", type=lambda text: Path(text).resolve(), required=True)
    add("--weights", type=Path, required=True, metavar="DIR", help="on a RAM file system, with room for 83 GB")
    add("--tables", type=Path, required=True, metavar="DIR", help="on a disk, with room for 29 GB")
    add("--output", type=Path, required=True, metavar="JSON", help="a new file, which grows with each figure")
    add("--rows", type=read_rows, default=list(ROWS), metavar="LIST", help="such as 1,3a,8; default: all")
    add("--peer", type=read_peer, action="extend", nargs="+", default=[], metavar="ROW=RATE", help=PEER_HELP)
    add("--repeats", type=int, default=1, help="of each request, of which the median counts")
    add(
        "--model", type=read_model, action="append", default=[], metavar="PRESET=FILE", help="one made before; it stays"
    )
    add("--patience", type=float, default=120, metavar="SECONDS", help="for a repeat of one benchmark")
    add("--layers", type=int, help="shorter models")
    add("--tiny", action="store_true", help=f"tries the script, with the tiny presets and {TINY_TOKENS} tokens at most")
    add("flags", nargs="*", help="after --: more flags for every server")
    given = parser.parse_args()
    if not given.binary.is_file():
        parser.error(f"there is no program {given.binary}")
    if given.output.exists():
        parser.error(f"{given.output} exists")
    for folder in (given.weights, given.tables, given.output.parent):
        folder.mkdir(parents=True, exist_ok=True)
    return given


def main() -> None:
    survey = Survey(parse_arguments())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that the server ends and the model goes
    survey.measure()
    sys.exit(1 if survey.results["failures"] else 0)


if __name__ == "__main__":
    main()
