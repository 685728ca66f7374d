"""`headway bench` as a user runs it, against its own servers and against a mock of another's."""

import http.server
import json
import os
import re
import select
import subprocess
import threading
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.server.harness import HEADWAY, PATIENCE, Server, assert_fails, headway

SMALL = ("-p", "24", "-n", "12")
MARKUP = "<script>alert('&amp;\")</script>\x1b[2J"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return headway("synth", "tiny", "-o", tmp_path_factory.mktemp("model")).stdout.strip()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


class Run:
    def __init__(self, folder, *arguments, sizes=SMALL):
        result = headway("bench", *arguments, *sizes, "-o", folder)
        assert result.returncode == 0, result.stderr
        self.table, self.log = result.stdout, result.stderr
        page, data = sorted(folder.iterdir())
        self.page, self.json = Page(page.read_text(encoding="utf-8")), json.loads(data.read_bytes())


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    return Run(tmp_path_factory.mktemp("report"), model, "-lzm", "on", "-t", "1", "-r", "2", "--sampled")


def test_setups_take_turns_with_their_own_paths(run):
    assert re.findall(r"repeat \d of 2: (\w+)", run.log) == ["baseline", "prefetch", "overlap", "boundary"] * 2
    assert "[32/32]" in run.log
    assert "leaving out the setup mtp" in run.log
    speed_ups = {"ple_prefetch", "decode_overlap", "boundary_overlap"}
    active = [{path["name"] for path in setup["paths"] if path["active"]} & speed_ups for setup in run.json["setups"]]
    assert active == [set(), {"ple_prefetch"}, {"ple_prefetch", "decode_overlap"}, speed_ups]


def test_every_setup_gives_the_same_tokens_and_every_figure(run):
    for series in run.json["series"]:
        assert series["first_difference"] is None
        assert series["figures"]["peak_ram_mib"]["min"] > 1
        assert series["figures"]["graph_reuse"]["median"] == 1
        assert series["figures"]["boundary_waits"]["max"] == 0
        assert series["figures"]["idle_per_step_us"]["min"] > 0
        first, second = (repeat["streams"][0]["tokens"] for repeat in series["repeats"])
        assert first != second
        assert len(first) == 12
        assert all(token % 4 == 0 for token in first + second) == (series["request"] == "greedy")
        assert (series["repeats"][0]["table_cached_share"] is None) == (series["table"] == "warm")
    assert run.table.count("identical") == 14


def test_a_stand_in_is_labelled_everywhere(run):
    assert run.json["stand_in"] is True
    assert run.table.count("(stand-in figures)") == 4
    assert run.page.text.count("(stand-in figures)") == run.page.tags.count("h2")


def test_the_page_has_plots_and_loads_nothing(run):
    assert run.page.tags.count("svg") == 8
    assert run.page.tags.count("polyline") == 32
    assert not run.page.attributes & {"src", "href"}


def test_a_running_server_gets_the_same_requests(model, run, tmp_path):
    with Server("run", model, "-t", "1") as server:
        remote = Run(tmp_path, model, "--url", f"http://127.0.0.1:{server.port}/v1/", "-r", "2", "--sampled")
    assert [each["digest"] for each in remote.json["series"]] == [each["digest"] for each in run.json["series"][:4]]
    assert remote.json["series"][0]["figures"]["peak_ram_mib"] is None


def test_a_table_that_is_loaded_is_never_called_cold(model, tmp_path):
    loaded = Run(tmp_path, model, "-lm", "none", "-t", "1", "-r", "1")
    assert [series["table"] for series in loaded.json["series"]] == [None] * 4
    assert "No request ran with a cold table" in loaded.table


def test_a_table_as_it_is_meets_one_request_whose_prompt_may_open_a_think_block(model, tmp_path):
    budget = json.dumps({"prompt": "<think>", "reasoning_budget_tokens": 2})
    flags = ("-lzm", "on", "-t", "1", "-r", "1", "--setups", "overlap", "--table", "as-is", "--request", budget)
    plain, thinking = Run(tmp_path, model, *flags).json["series"]
    assert plain["table"] is None
    assert thinking["repeats"][0]["streams"][0]["tokens"][2:10] == list(b"</think>")


def test_drafting_is_the_last_setup_and_any_server_shows_its_acceptance(tmp_path):
    model = headway("synth", "tiny", "--mtp", "1", "-o", tmp_path / "model").stdout.splitlines()[-1]
    ours = Run(tmp_path / "ours", model, "-t", "1", "-r", "1", "--spec-draft-adapt", "off")
    *plain, drafting = ours.json["series"]
    assert [each["figures"]["draft_acceptance"] for each in plain] == [None] * 4
    assert (drafting["setup"], drafting["first_difference"]) == ("mtp", None)
    assert drafting["figures"]["tokens_per_step"]["median"] > 2
    with Server("run", model, "-t", "1", "--spec-draft-adapt", "off") as server:
        remote = Run(tmp_path / "remote", model, "--url", f"127.0.0.1:{server.port}", "-r", "1")
    for each in (ours, remote):
        assert each.json["series"][-1]["figures"]["draft_acceptance"]["median"] > 0.8
        assert re.search("Acceptance +Tokens a step", each.table)


def test_variants_and_streams_share_a_server(model, tmp_path):
    variants = [{"logit_bias": {"300": 100}, "n_probs": 2}, {"typical_p": 0.5}]
    requests = [word for fields in variants for word in ("--request", json.dumps(fields))]
    flags = ("-lzm", "on", "-t", "1", "-r", "1", "-np", "3", "--setups", "boundary,baseline", "--table", "warm")
    run = Run(tmp_path, model, *flags, *requests)
    assert re.findall(r"repeat 1 of 1: (\w+)", run.log) == ["boundary", "baseline"]
    assert list(run.json["requests"].values()) == [{}, *variants]
    assert [(each["table"], each["first_difference"]) for each in run.json["series"]] == [("warm", None)] * 6
    greedy, biased, typical = (series["repeats"][0] for series in run.json["series"][:3])
    assert len({tuple(stream["tokens"]) for stream in greedy["streams"]}) == 3
    assert [stream["tokens"] for stream in biased["streams"]] == [[300] * 12] * 3
    assert typical["counters"]["headway:host_sampled_tokens_total"] == 3 * 12
    assert re.search("Of greedy +One stream +Overall", run.table)


class OtherServer(http.server.BaseHTTPRequestHandler):
    """Like llama-server: no metrics unless asked for, and no event for a token that ends inside a character."""

    def reply(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        pages = {"/props": {"build_info": MARKUP}, "/v1/models": {"data": [{"meta": {"n_vocab": 800}}]}}
        self.reply(200 if self.path in pages else 501, json.dumps(pages.get(self.path)))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        count = request["n_predict"]
        events = [{"tokens": [token], "stop": False} for token in range(count) if token != 3]
        events.append({"tokens": [], "stop": True, "tokens_predicted": count})
        self.reply(200, "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def other_server():
    with http.server.HTTPServer(("127.0.0.1", 0), OtherServer) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_another_server_gets_dashes_and_its_words_stay_text(other_server, tmp_path):
    other = Run(tmp_path, "--url", f"127.0.0.1:{other_server.server_port}", "-r", "1", "--sampled")
    assert re.search(r"Driver +-\n", other.table)
    assert re.search(r"server +greedy +- +- +\w{8} +reference", other.table)
    assert "\x1b" not in other.table
    assert MARKUP in other.page.text
    assert "script" not in other.page.tags
    assert other.json["setups"][0]["build"] == MARKUP

    _, _, greedy, sampled = other_server.requests
    assert greedy["temperature"] == 0
    assert sampled.items() >= {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0, "seed": 1}.items()
    assert greedy["prompt"] != sampled["prompt"]
    for request in other_server.requests:
        assert (len(request["prompt"]), request["cache_prompt"], request["ignore_eos"]) == (24, False, True)
        assert max(request["prompt"]) < 800


def refusal(folder, *arguments):
    result = headway("bench", *arguments, "-o", folder)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def test_mistakes_are_named_and_leave_no_file(model, tmp_path):
    assert "cannot open" in refusal(tmp_path, tmp_path / "missing.gguf")
    assert "cannot make the folder" in refusal(model, model)
    assert "the server ended with exit code 1. Its log:" in refusal(tmp_path, model, "-dev", "CUDA99")
    with Server("run", model, "-c", "32", "-t", "1") as server:
        url = f"127.0.0.1:{server.port}"
        assert "TLS and passwords are not supported" in refusal(tmp_path, "--url", f"https://{url}")
        assert "status 400" in refusal(tmp_path, "--url", url)
        assert "its context must hold the prompt and the output" in refusal(tmp_path, "--url", url, *SMALL)
    assert list(tmp_path.iterdir()) == []


def test_no_server_outlives_a_killed_bench(model, tmp_path):
    command = [HEADWAY, "bench", model, "-p", "8", "-n", "2000", "-t", "1", "-lzm", "on", "--sampled", "-o", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as bench:
        assert any("[1/" in line for line in bench.stderr)
        (child,) = Path(f"/proc/{bench.pid}/task/{bench.pid}/children").read_text().split()
        server = os.pidfd_open(int(child))
        bench.kill()
    assert select.select([server], [], [], PATIENCE)[0] == [server]
    os.close(server)


def test_formats_are_compared_with_q8_0(tmp_path):
    run = Run(tmp_path, "--formats", "IQ2_XS", "--rows", "1,20", "-t", "1", sizes=("--matrix-mib", "1"))
    _, wide, single, _ = products = run.json["products"]
    assert [each["format"] for each in products] == ["Q8_0", "Q8_0", "IQ2_XS", "IQ2_XS"]
    assert single["of_q8_0"] == pytest.approx(single["bytes_per_second"] / products[0]["bytes_per_second"])
    assert products[3]["of_q8_0"] == pytest.approx(products[3]["operations_per_second"] / wide["operations_per_second"])
    assert "IQ2_XS" in run.table
    assert "20 rows, GFLOP/s" in run.page.text


def test_a_profile_has_each_pass_in_each_report(model, tmp_path):
    flags = ("--profile", "--rows", "1,4,20", "-t", "1", "--matrix-mib", "1", "--peak-arithmetic", "50")
    run = Run(tmp_path, model, *flags)
    assert run.json["peak_arithmetic"] == {"operations_per_second": 50e9, "source": "given"}
    assert "1-row product" in run.json["peak_bandwidth"]["source"]
    one, four, chunk = passes = run.json["passes"]
    assert [(each["phase"], each["rows"]) for each in passes] == [("decode", 1), ("decode", 4), ("prefill", 20)]
    experts = [next(kind for kind in each["kinds"] if kind["name"] == "Experts") for each in (one, four, chunk)]
    assert experts[0]["bytes"] < experts[1]["bytes"] < 4 * experts[0]["bytes"]
    assert experts[2]["operations"] == 20 * experts[0]["operations"]
    for text in (run.table, run.page.text):
        assert text.count("Sum of the stages") == text.count("(stand-in figures)") == 3


def test_a_profile_refuses_passes_that_cannot_run(model, tmp_path):
    for flags, cause in [
        (("--rows", "600", "-ub", "512"), "more than the ubatch of 512"),
        (("--rows", "4", "-c", "4096"), "--ctx-size 4096 is less than"),
        (("--spec-draft-n-max", "2"), "has no draft head"),
        (("--rows", "8", "-md", "head.gguf"), "too few for 8 streams with 3 drafts"),
    ]:
        assert_fails(headway("bench", model, "--profile", *flags, "-o", tmp_path), cause)
