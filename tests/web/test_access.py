"""Who the server answers, and how much it takes."""

import socket
from http.client import HTTPConnection

import httpx
import pytest
from opentelemetry import trace

from hangtag.shared.errors import HangtagError
from hangtag.web import products, server
from hangtag.web.access import check_address, cookie_value
from hangtag.web.guard import HEADERS, MAX_BODY_BYTES
from tests.support.helpers import hangtag
from tests.support.server import serving

TOKEN = "dummy-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def local():
    with serving(no_photos=True) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def locked_url():
    with serving(no_photos=True, token=TOKEN) as url:
        yield url


@pytest.fixture
def locked(locked_url):
    with httpx.Client(base_url=locked_url, timeout=60) as client:
        yield client


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "shop.example"])
def test_any_other_address_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(HangtagError, match="HANGTAG_TOKEN"):
        server.listen(host, 0, None)
    check_address(host, TOKEN)


def test_small_answers_are_sent_without_delay():
    with server.listen("127.0.0.1", 0, None) as listener:
        client = socket.create_connection(listener.getsockname())
        with client, listener.accept()[0] as accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_port_in_use_or_a_wrong_location_gets_one_line(local, tmp_path):
    (line,) = hangtag("serve", "--port", local.base_url.port, status=1).stderr.splitlines()
    assert "Address already in use" in line
    with pytest.raises(HangtagError, match="No such file"), serving(tmp_path / "gone"):
        pass


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:8000")],
        *[(host, 403) for host in ("shop.example", "localhost.shop.example", "127.0.0.1.example")],
        ("shop.example@localhost", 403),
    ],
)
def test_without_a_token_the_host_must_be_this_machine(local, host, status):
    assert local.get("/metrics", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ("POST", {"Origin": "http://localhost:2"}, 403),
        ("POST", {"Origin": "https://shop.example"}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("POST", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ("GET", {"Origin": "https://shop.example"}, 403),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_another_page_may_only_link_to_it(local, locked, method, headers, status):
    path = "/v1/products" if method == "POST" else "/metrics"
    for client in (local, locked):
        sent = {"Host": "localhost:1", **BEARER, **headers}
        assert client.request(method, path, json=[], headers=sent).status_code == status


def test_a_program_sends_the_token_and_only_health_needs_none(locked):
    for wrong in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
        assert locked.post("/v1/products", json=[], headers=wrong).status_code == 401
    assert [locked.get(path).status_code for path in ("/metrics", "/openapi.json")] == [401, 401]
    assert locked.get("/healthz").status_code == 200
    assert locked.post("/v1/products", json=[], headers=BEARER | {"Host": "web"}).json() == []


def test_a_browser_signs_in_once_and_goes_on_to_its_page(locked):
    page = locked.get("/metrics?a=1&b=2", headers={"Accept": "text/html"})
    assert page.status_code == 401 and 'value="/metrics?a=1&amp;b=2"' in page.text
    assert locked.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert not locked.cookies
    answer = locked.post("/sign-in", data={"token": TOKEN, "next": "/metrics?a=1"})
    assert (answer.status_code, answer.headers["Location"]) == (303, "/metrics?a=1")
    cookie = answer.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    assert locked.get("/metrics").status_code == 200


@pytest.mark.parametrize(
    "wanted", ["//shop.example", "/\\shop.example", "/\t/shop.example", "https://shop.example"]
)
def test_signing_in_leads_to_no_other_site(locked, wanted):
    assert locked.post("/sign-in", data={"token": TOKEN, "next": wanted}).headers["Location"] == "/"


def test_an_expired_or_foreign_cookie_is_refused(locked):
    def status(value):
        cookie = f"hangtag-{locked.base_url.port}={value}"
        return locked.get("/metrics", headers={"Cookie": cookie}).status_code

    values = cookie_value(TOKEN, 2**40), cookie_value(TOKEN, 1), cookie_value("other", 2**40), "x"
    assert list(map(status, values)) == [200, 401, 401, 401]


def test_a_large_body_is_refused_before_it_is_sent(local):
    connection = HTTPConnection("127.0.0.1", local.base_url.port, timeout=60)
    connection.request("POST", "/v1/products", headers={"Content-Length": MAX_BODY_BYTES + 1})
    answer = connection.getresponse()
    assert (answer.status, b"32,000,000 bytes" in answer.read()) == (413, True)
    connection.close()


@pytest.mark.parametrize("kind", ["application/json", "multipart/form-data; boundary=b"])
def test_a_chunked_body_is_refused_before_it_ends(local, kind):
    connection = HTTPConnection("127.0.0.1", local.base_url.port, timeout=60)
    headers = {"Transfer-Encoding": "chunked", "Content-Type": kind}
    connection.request("POST", "/v1/products", headers=headers)
    chunk = b'--b\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n'
    connection.send(b"%x\r\n%b\r\n" % (MAX_BODY_BYTES + 1, chunk.ljust(MAX_BODY_BYTES + 1)))
    answer = connection.getresponse()
    assert (answer.status, b"32,000,000 bytes" in answer.read()) == (413, True)
    connection.close()


def test_a_stranger_may_send_only_a_small_form(locked):
    assert locked.post("/sign-in", data={"token": "x" * 20_000}).status_code == 413


def test_every_answer_has_the_headers(local, locked, monkeypatch):
    monkeypatch.setattr(products, "read_products", lambda *_: 1 / 0)
    answers = [local.get("/healthz"), local.get("/gone"), locked.get("/")]
    answers.append(httpx.post(local.base_url.join("/v1/products"), json=[]))
    assert [answer.status_code for answer in answers] == [200, 404, 401, 500]
    assert all({name: one.headers[name] for name in HEADERS} == HEADERS for one in answers)


def test_nothing_is_traced_even_if_the_process_has_a_tracer(monkeypatch):
    class Provider(trace.TracerProvider):
        def get_tracer(self, *_, **__):
            asked.append(1)
            return trace.NoOpTracer()

    asked = []
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    monkeypatch.setattr(trace, "get_tracer_provider", Provider)
    with serving(no_photos=True) as url:
        assert httpx.get(f"{url}/healthz").status_code == 200
    assert not asked
