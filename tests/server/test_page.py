"""The page at /, in headless Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.harness import PATIENCE, Server

CHROMIUM = shutil.which("chromium")
CHAT = "**/v1/chat/completions"
MARKUP = '<img src="x" onerror="document.title = 1"><script>document.title = 2</script> &amp; **a**'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs the program chromium")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server", only_loopback])


@pytest.fixture
def visit(browser):
    """Opens a server's page, and checks afterwards that no script failed or broke the policy."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))

    def open_page(server):
        page.goto(f"http://127.0.0.1:{server.port}/")
        return page

    yield open_page
    page.close()
    assert faults == []


def say(page, text):
    """Returns the messages that the page sends."""
    page.fill("#prompt", text)
    with page.expect_request(CHAT) as sent:
        page.press("#prompt", "Enter")
    return sent.value.post_data_json["messages"]


def figure(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def test_a_conversation_behind_a_key(model, visit):
    with Server("run", model, "-n", "40", "--temp", "0", "-lzm", "off", "--api-key", "secret") as server:
        page = visit(server)
        for key, state in (("wrong", "Wrong key"), ("secret", "Ready")):
            page.fill("#key", key)
            page.press("#key", "Enter")
            expect(page.locator("#state")).to_have_text(state)
        expect(page.locator("#key-form")).to_be_hidden()

        question = say(page, "Hello")
        expect(page.locator("article footer")).to_contain_text("40 tokens")
        reply = server.post("/v1/chat/completions", {"messages": question}, {"X-Api-Key": "secret"})
        answer = reply.json["choices"][0]["message"]
        assert page.text_content(".content") == answer["content"]
        assert page.text_content(".reasoning") == answer.get("reasoning_content", "")

        expect(page.locator("#plot-gaps")).to_have_attribute("points", re.compile(r"^(\S+ ){38}\S+$"))
        expect(page.locator("#paths .active")).to_contain_text(["decode overlap", "boundary overlap", "staged inputs"])
        expect(page.locator("#paths li").first).to_contain_text("--lazy-mode is off")
        expect(figure(page, "Last prompt reused")).to_contain_text(f"0 of {reply.json['usage']['prompt_tokens']}")
        expect(figure(page, "Graphs reused")).to_contain_text("100%")
        expect(figure(page, "RAM in use")).to_have_text(re.compile(r"[1-9][\d,.]* [MG]iB"))

        assert say(page, "More") == [*question, answer, {"role": "user", "content": "More"}]
        page.click("#new-chat")
        expect(page.locator("#send")).to_be_visible()
        assert say(page, "Hello") == question
    expect(page.locator("#state")).to_have_text("No connection")


def test_stop_cancels_a_stream_whose_tokens_are_on_show(model, visit):
    with Server("run", model, "-c", "200000", "--ignore-eos") as server:
        page = visit(server)
        say(page, "Hello")
        expect(figure(page, "Median")).to_contain_text("ms")
        page.click("#stop")
        server.wait_for_log("request cancelled")
        expect(page.locator("article footer")).to_have_text("Stopped")


def test_a_burst_of_tokens_is_shown_whole_without_a_layout_for_each(server, visit):
    page, words = visit(server), [f" word{index}" for index in range(5000)]
    events = [json.dumps({"choices": [{"delta": {"content": word}, "token_ids": [1]}]}) for word in words]
    page.route(CHAT, lambda route: route.fulfill(body="".join(f"data: {each}\n\n" for each in [*events, "[DONE]"])))
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    say(page, "Hello")
    expect(page.locator(".assistant")).to_have_attribute("aria-busy", "false")
    assert page.text_content(".content") == "".join(words)
    assert page.evaluate("messages.scrollHeight - messages.scrollTop - messages.clientHeight") <= 1
    counts = {each["name"]: each["value"] for each in devtools.send("Performance.getMetrics")["metrics"]}
    assert counts["LayoutCount"] < len(words) / 5


def test_an_answer_is_kept_while_the_tab_gets_no_frames(server, visit):
    page = visit(server)
    page.evaluate("() => { window.requestAnimationFrame = () => 1; }")
    event = json.dumps({"choices": [{"delta": {"content": "Yes"}, "token_ids": [1]}]})
    page.route(CHAT, lambda route: route.fulfill(body=f"data: {event}\n\ndata: [DONE]\n\n"))
    say(page, "Hello")
    expect(page.locator(".content")).to_have_text("Yes")
    assert say(page, "More")[1] == {"role": "assistant", "content": "Yes"}


def test_text_stays_text_and_reasoning_is_folded_in_a_narrow_window(server, visit):
    page = visit(server)
    page.set_viewport_size({"width": 340, "height": 600})
    deltas = [{"reasoning_content": MARKUP}, {"content": MARKUP + "x" * 300}]
    events = [{"choices": [{"delta": delta, "token_ids": [1]}]} for delta in deltas] + [{"error": {"message": MARKUP}}]
    page.route(CHAT, lambda route: route.fulfill(body="".join(f"data: {json.dumps(each)}\n\n" for each in events)))
    say(page, MARKUP)
    expect(page.locator(".user, .reasoning, .content, .error")).to_contain_text([MARKUP] * 4)
    assert page.locator("#messages img, #messages script").count() == 0
    expect(page.locator(".reasoning")).to_be_hidden()
    page.click("summary")
    expect(page.locator(".reasoning")).to_be_visible()
    assert page.evaluate("[document.documentElement, messages].every((box) => box.scrollWidth === box.clientWidth)")
    assert "default-src 'none'" in server.get("/").headers["Content-Security-Policy"]


def test_a_refused_message_returns_to_its_box(server, visit):
    page, text = visit(server), "far too long " * 200
    say(page, text)
    expect(page.locator(".error")).to_contain_text("exceeds the available context size")
    expect(page.locator("#prompt")).to_have_value(text)
    assert len(say(page, "Hello")) == 1


@pytest.mark.parametrize(("name", "status"), [("foreign.example", 403), ("listed.example", 200)])
def test_a_page_that_points_its_domain_at_a_networked_server(networked, browser, name, status):
    page = browser.new_page()
    page.goto(f"http://{name}:{networked.port}/health")  # the script below runs in this origin
    disguises = [
        {},
        {"Accept-Language": "*", "Sec-Fetch-Mode": "cors", "User-Agent": "node"},
        {"Accept-Language": "", "Range": "bytes=0-"},
    ]
    read = """async headers => {
        const reply = await fetch("/props", {headers, referrerPolicy: "no-referrer"});
        return reply.ok ? 200 : reply.status;
    }"""
    assert [page.evaluate(read, headers) for headers in disguises] == [status] * len(disguises)
    page.close()
