"""API keys, web pages and stalled clients."""

import contextlib
import http.client
import json
import socket
from pathlib import Path

import openai
import pytest

from tests.server.harness import PATIENCE, Reply, Server, assert_fails, headway, send

COMPLETION = {"prompt": " b", "n_predict": 1}
BROWSER = {"Accept-Language": "en-US,en;q=0.9"}
KEY = {"X-Api-Key": "first-secret"}


@pytest.fixture(scope="module")
def locked(model):
    with Server("run", model, "-v", "--api-key", "first-secret,second-secret", "--cors-origins", "localhost") as server:
        yield server
    assert "secret" not in server.log


@pytest.mark.parametrize(
    "headers",
    [
        KEY,
        {"Authorization": "Bearer second-secret"},
        {"authorization": "bearer  first-secret"},
        KEY | {"Authorization": "Bearer for-the-proxy"},
    ],
)
def test_either_header_may_carry_any_key(locked, headers):
    assert locked.post("/completion", COMPLETION, headers).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"X-Api-Key": ""},
        {"X-Api-Key": "first"},
        {"X-Api-Key": "first-secret2"},
        {"X-Api-Key": "FIRST-SECRET"},
        {"Authorization": "Bearer"},
        {"Authorization": "first-secret"},
        {"Authorization": "Bearer first-secret,second-secret"},
    ],
)
def test_anything_else_is_refused(locked, headers):
    reply = locked.post("/completion", COMPLETION, headers)
    assert (reply.status, reply.error["type"]) == (401, "authentication_error")
    assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert "secret" not in reply.text


def test_only_health_and_the_page_are_open(locked):
    assert {locked.get(path).status for path in ("/health", "/v1/health?a=b", "/", "/page/main.js")} == {200}
    for path in ("/v1/models", "/props", "/metrics", "/slots"):
        assert (locked.get(path).status, locked.get(path, KEY).status) == (401, 200)


def test_the_openai_client_understands_a_refusal(locked):
    with pytest.raises(openai.AuthenticationError):
        locked.client.models.list()
    assert len(locked.client.with_options(api_key="second-secret").models.list().data) == 1


def test_a_page_that_is_let_in_needs_a_key_but_not_for_its_preflight(locked):
    page = {"Origin": "http://localhost:3000"}
    preflight = Reply(send(locked.port, "OPTIONS", "/completion", None, page))
    refusal = locked.post("/completion", COMPLETION, page)
    assert (preflight.status, refusal.status) == (204, 401)
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in (preflight, refusal)} == {page["Origin"]}
    assert locked.post("/completion", COMPLETION, KEY | page).status == 200
    assert locked.post("/completion", COMPLETION, KEY | {"Origin": "http://localhost.example"}).status == 403


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        ("http://localhost:8080", "localhost:8080", 200),
        ("http://[::1]:8080", "[::1]:8080", 200),
        ("http://localhost:3000", "localhost:8080", 403),
        ("http://foreign.example", "foreign.example", 403),
    ],
)
def test_the_servers_own_page_is_let_in(server, origin, host, status):
    assert server.post("/completion", COMPLETION, {"Origin": origin, "Host": host}).status == status


@pytest.mark.parametrize(
    ("host", "headers", "status"),
    [
        ("foreign.example", BROWSER, 403),
        ("foreign.example", {"Accept-Language": ""}, 403),
        ("box.local.example:8080", BROWSER, 403),
        ("foreign.example.", BROWSER, 403),
        ("llm.example", {}, 200),
        ("llm.example", {"Accept-Language": "*", "Sec-Fetch-Mode": "cors"}, 200),  # Node's fetch
        *[(host, BROWSER, 200) for host in ("listed.example", "192.168.1.2:80", "box", "Box.LOCAL", "a.b.internal")],
    ],
)
def test_on_a_network_only_a_browser_under_a_strangers_name_may_not_read(networked, host, headers, status):
    headers = headers | {"Host": host}
    assert {networked.get(path, headers).status for path in ("/v1/models", "/props", "/metrics", "/slots")} == {status}
    assert networked.get("/health", headers).status == 200
    assert networked.post("/completion", COMPLETION, headers).status == 200  # a browser would have sent an Origin


def test_on_a_network_a_key_lets_a_browser_in_under_any_name(model):
    with Server("serve", "-m", model, "--host", "127.1", "--api-key", "first-secret") as server:
        assert server.get("/props", KEY | BROWSER | {"Host": "llm.example"}).status == 200


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_key_file_as_an_editor_saves_it(model, tmp_path, ending):
    path = tmp_path / "keys.txt"
    path.write_bytes(ending.join(["\ufeffone", "", "# a comment, café", " \ttwo ", "three"]).encode())
    variables = {"LLAMA_ARG_API_KEY_FILE": str(path), "LLAMA_API_KEY": "four"}
    with Server("serve", "-m", model, variables=variables) as server:
        assert {server.get("/props", {"X-Api-Key": key}).status for key in ("one", "two", "three", "four")} == {200}
        assert server.get("/props").status == 401
        assert "API keys 4\n" in server.log


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\r\n# none yet\r\n", "has no key"),
        (b"fine\nsecret # for the laptop\n", "line 2"),
        ("secret".encode("utf-16"), "UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_bad_key_file_never_opens_the_server(model, tmp_path, content, cause):
    path = tmp_path / "keys.txt"
    if content:
        path.write_bytes(content)
    result = headway("serve", "-m", model, "--port", "0", "--api-key-file", path)
    assert_fails(result, cause)
    assert "secret" not in result.stderr.replace(str(path), "")


def test_timeout_ends_a_stalled_request(model):
    with (
        Server("serve", "-m", model, "--timeout", "1") as server,
        socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE / 4) as client,
    ):
        client.sendall(b"POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        assert client.recv(4096).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "headers", [b"", b"X: " + b"a" * 9000 + b"\r\n", b"X: a\r\n" * 200], ids=["plain", "too long", "too many"]
)
def test_the_body_of_a_refused_request_is_never_taken_for_another(server, headers):
    inner = b"GET /props HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as client:
        start = b"POST /completion HTTP/1.1\r\nHost: foreign.example\r\nContent-Length: %d\r\n" % len(inner)
        client.sendall(start + headers + b"\r\n")
        refusal = http.client.HTTPResponse(client)
        refusal.begin()
        assert json.loads(refusal.read())["error"]["code"] == (400 if headers else 403)
        rest = b""
        with contextlib.suppress(ConnectionError):
            client.sendall(inner + b"\r\n")
            client.settimeout(0.5)
            with contextlib.suppress(TimeoutError):
                rest = client.recv(4096)
        assert b" 200 " not in rest


def test_a_foreign_page_cannot_embed_an_answer(server):
    headers = server.get("/metrics").headers
    assert (headers["Cross-Origin-Resource-Policy"], headers["X-Content-Type-Options"]) == ("same-origin", "nosniff")


def test_only_loopback_is_listened_on(server):
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = {row[1] for row in rows if row[1].endswith(f":{server.port:04X}") and row[3] == "0A"}
    assert listening == {f"0100007F:{server.port:04X}"}


@pytest.mark.parametrize(
    "flags",
    [("--api-key", "one,", "secret"), ("--api-key=one", "secret"), ("-hft", "a", "secret"), ("--api-kye=secret",)],
)
def test_a_mistyped_key_is_not_repeated(model, flags):
    result = headway("serve", "-m", model, "--port", "0", *flags)
    assert_fails(result, "see --help")
    assert "secret" not in result.stderr


@pytest.mark.parametrize("key", ["-secret", "--se_cret", "se%41+%u0042%cret"])
def test_a_key_may_look_like_a_flag_or_a_url(model, key):
    with Server("run", model, "--api-key", key) as server:
        assert server.get("/props", {"X-Api-Key": key}).status == 200
    assert "cret" not in server.log
