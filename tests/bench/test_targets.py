"""The script that measures the speed targets, and its plot."""

import json
import math
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from scripts.targets.rows import ROWS, of_disk
from tests.server.harness import HEADWAY, PATIENCE


def script(name, *arguments):
    return subprocess.run([sys.executable, "-m", name, *arguments], capture_output=True, text=True, timeout=PATIENCE)


def survey(folder, *arguments):
    places = ("--weights", folder / "weights", "--tables", folder / "tables", "--output", folder / "targets.json")
    done = script("scripts.targets", "--binary", HEADWAY, "--tiny", *places, *arguments)
    assert [*(folder / "weights").iterdir(), *(folder / "tables").iterdir()] == []
    return done, json.loads((folder / "targets.json").read_bytes())


def test_rows_share_servers_and_reach_the_plot(tmp_path):
    flags = ("-t", "1", "--spec-draft-adapt", "off")
    done, results = survey(tmp_path, "--rows", "1,4,9a,11,15", "--peer", "1=1", "--", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" s  run ") == 3
    assert set(results["rows"]) == {"1", "4", "9a", "11", "15a", "15b"}
    assert set(results["rows"]["4"]["cases"]) == {"greedy", "sampled"}
    assert results["runs"][results["rows"]["4"]["runs"][0]]["series"][0]["figures"]["draft_acceptance"]
    assert re.search(r"decode: [\d,]+x \(must 2.2x, aim 3x\) AIM MET", done.stdout)

    plot = script("scripts.targets.plot", tmp_path / "targets.json")
    words = "".join(ElementTree.fromstring(plot.stdout).itertext())
    assert "Shrunken stand-in weights" in words
    assert "first token" in words
    assert "prefill" not in words
    assert "row 9a needs --peer" in plot.stderr


def test_a_server_that_fails_costs_only_its_own_rows(tmp_path):
    done, results = survey(tmp_path, "--rows", "1,4", "--", "-t", "1", "--spec-type", "draft-mtp")
    assert done.returncode == 1
    assert list(results["rows"]) == ["4"]
    assert "head" in results["failures"][0]


def test_the_worst_case_counts_and_a_shorter_time_is_better():
    rows = {row.name: row for row in ROWS}
    assert rows["6"].of_must(rows["6"].figure({"greedy": 900, "sampled": 600}, 100)) == 2
    assert rows["14"].of_must(rows["14"].figure({"greedy": 5, "sampled": 30}, None)) == 0.5


@pytest.mark.parametrize(("median", "ratio", "of_must"), [(1, 4, 0.5), (0, math.inf, 0)])
def test_the_worst_gap_is_judged_even_if_tokens_arrive_in_bunches(median, ratio, of_must):
    figures = {"gap_p50_ms": {"median": median}, "gap_worst_ms": {"median": 4}}
    report = {"series": [{"request": "greedy", "table": None, "figures": figures}]}
    row = next(row for row in ROWS if row.name == "15b")
    assert row.read(report, report) == {"greedy": ratio}
    assert row.of_must(ratio) == of_must


def test_a_table_that_stayed_cached_gives_no_share_of_the_disk():
    figures = {"prefill_per_second": {"median": 300}, "disk_tokens_per_second": {"median": 400}}
    report = {"series": [{"request": "greedy", "table": "cold", "figures": figures}], "notes": ["It is in RAM."]}
    assert list(of_disk(report).values()) == [75]
    report["series"][0]["table"] = "not cold"
    with pytest.raises(LookupError, match="It is in RAM"):
        of_disk(report)
