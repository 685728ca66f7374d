"""`headway plan`, for a card that need not be there."""

import re

import pytest

from tests.server.conftest import synthesize
from tests.server.harness import assert_fails, headway

NO_CARD = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """Its experts take some 60 MiB."""
    model = synthesize(tmp_path_factory, "--layers", "120", preset="tiny-qwen35moe")
    return lambda *flags: headway("plan", model, "-c", "512", "-np", "1", *map(str, flags), variables=NO_CARD)


def sizes(result):
    assert result.returncode == 0, result.stderr
    return {name.strip(): int(size) for name, size in re.findall(r"^(.*?) +(\d+) MiB$", result.stdout, re.MULTILINE)}


def test_the_cache_takes_what_a_limit_leaves(plan):
    whole = sizes(plan("--vram-limit", 4000))
    assert "RAM" not in whole
    limit = whole["VRAM"] - 10
    split = sizes(plan("--vram-limit", limit))
    assert limit - 5 <= split["VRAM"] <= limit
    assert split["weights other than experts"] + split["RAM"] == pytest.approx(whole["weights"], abs=2)

    assert sizes(plan("--vram-limit", limit + 500, "--fit-target", 500)) == split

    capped = sizes(plan("--vram-limit", limit, "--moe-expert-cache-host-pinned-mb", 10))
    assert capped["experts, pinned"] == 10
    assert capped["experts, mapped"] == pytest.approx(split["experts, pinned"] - 10, abs=1)


def test_a_refusal_names_a_setting_that_fits(plan):
    limit = sizes(plan("--vram-limit", 4000))["VRAM"] - 10
    for flags, advice in (
        (["--moe-expert-cache-size", 16], r"(--moe-expert-cache-size) (\d+) does"),
        (["-c", 4096], r"(--ctx-size) (\d+) fits"),
    ):
        refused = plan("--vram-limit", limit, *flags)
        assert refused.returncode == 1
        assert sizes(plan("--vram-limit", limit, *re.search(advice, refused.stderr).groups()))["VRAM"] <= limit
    assert_fails(plan("--vram-limit", 100), "of VRAM, but 100 MiB are free")
    assert_fails(plan("--moe-expert-cache-size", 4, "--moe-expert-cache-mib", 9, "--vram-limit", 4000), "not both")


def test_without_a_card_or_a_limit_it_plans_for_the_cpu(plan):
    result = plan()
    assert result.stdout.startswith("It fits CPU")
    assert "VRAM" not in sizes(result)
