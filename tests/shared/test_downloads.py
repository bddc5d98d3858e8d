import asyncio
import os
import tempfile
from contextlib import closing
from functools import partialmethod
from types import SimpleNamespace

import pytest

from hangtag.pipeline.photos import Downloader, picture_of
from hangtag.shared.download.addresses import AddressGuard
from hangtag.shared.download.hosts import HostRules
from hangtag.shared.errors import HangtagError, ProductError, TransientError
from hangtag.shared.ledger.client import Ledger
from hangtag.shared.settings import Settings
from hangtag.workers import pacing
from tests.support.shop import PHOTO, Handler, Shop


def fetch(*urls, allow_hosts="127.0.0.1", **settings):
    with closing(Downloader(Settings.load(allow_hosts=allow_hosts, **settings))) as downloader:
        outcomes = [picture_of(downloader.start(url)) for url in urls]
    return [getattr(outcome, "code", "ok") for outcome in outcomes]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("t-shirt.jpg", "ok"),
        ("redirect?to=/t-shirt.jpg", "ok"),
        ("busy?status=503&wait=0", "ok"),
        ("404", "not_found"),
        ("403", "http_error"),
        ("429", "rate_limited"),
        ("500", "server_error"),
        ("redirect", "http_error"),
        ("redirect?to=file:///photo.jpg", "bad_url"),
        ("page", "html_page"),
        ("half", "image_damaged"),
        ("cut", "connection_lost"),
        ("endless", "file_too_large"),
    ],
)
def test_each_answer_has_its_outcome(shop, path, code):
    assert fetch(f"{shop.url}/{path}", max_image_bytes=2_000_000) == [code]


def test_a_photo_of_ordinary_size_never_goes_to_disk(shop, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    assert fetch(f"{shop.url}/t-shirt.jpg") == ["ok"]


@pytest.mark.parametrize("path", ["drip", "drip-headers"])
def test_the_deadline_covers_the_whole_download(shop, path):
    assert fetch(f"{shop.url}/{path}", download_seconds=0.5) == ["timeout"]


def test_retry_after_is_honoured(shop):
    assert fetch(f"{shop.url}/busy?wait=1") == ["ok"]
    (first, *_), (second, *_) = shop.requests
    assert second - first >= 1


def test_connections_are_reused_under_an_honest_name(shop):
    assert fetch(*[f"{shop.url}/jeans.jpg"] * 5) == ["ok"] * 5
    assert shop.connections == 1
    assert shop.requests[0][2]["User-Agent"].startswith("hangtag/")


def test_spaces_are_encoded_once(shop):
    shop.files["a b.jpg"] = shop.files["jeans.jpg"]
    assert fetch(f"{shop.url}/a b.jpg", f"{shop.url}/a%20b.jpg") == ["ok", "ok"]


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/%6aeans.jpg?sig=a%2Fb%3d%7E+c&k=[1]|%3A", None),
        ("/a/../jeans.jpg?size=100%&name=a b", "/jeans.jpg?size=100%25&name=a%20b"),
    ],
)
def test_a_url_is_requested_as_it_is_written(shop, given, sent, redirected):
    shop.moved_to = given
    assert fetch(shop.url + ("/redirect" if redirected else given)) == ["ok"]
    assert shop.requests[-1][1] == (sent or given)


@pytest.mark.parametrize(("status", "policy"), [(203, "none"), (200, "x" * 30_000)], ids=[203, 200])
def test_a_photo_may_come_through_a_proxy_or_with_long_headers(shop, monkeypatch, status, policy):
    answer = partialmethod(Handler.answer, status, PHOTO, Content_Security_Policy=policy)
    monkeypatch.setattr(Handler, "do_GET", answer)
    assert fetch(f"{shop.url}/a.jpg") == ["ok"]


def test_the_usual_proxy_variables_hold_and_so_does_the_guard(shop, monkeypatch):
    tunnels = []
    monkeypatch.setattr(
        Handler, "do_CONNECT", lambda h: (tunnels.append(h.path), h.answer(403)), raising=False
    )
    with Shop() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        direct, other = f"{shop.url}/jeans.jpg", f"localhost:{shop.server_port}"
        urls = direct, f"http://{other}/redirect?to={direct}", f"https://{other}/jeans.jpg"
        assert fetch(*urls, allow_hosts="127.0.0.1,localhost") == ["ok", "ok", "unreachable"]
        assert (len(shop.requests), len(proxy.requests), set(tunnels)) == (2, 1, {other})
        assert fetch(*urls, allow_hosts="") == ["address_refused"] * 3


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_before_any_connection(shop, host):
    assert fetch(f"http://{host}:{shop.server_port}/jeans.jpg", allow_hosts="") == [
        "address_refused"
    ]
    assert shop.connections == 0


def test_an_allowed_host_cannot_redirect_to_one_that_is_not(shop):
    with Shop() as other:
        front = f"http://localhost:{shop.server_port}"
        urls = f"{front}/jeans.jpg", f"{front}/redirect?to={other.url}/jeans.jpg"
        assert fetch(*urls, allow_hosts="localhost") == ["ok", "address_refused"]
        assert other.connections == 0


@pytest.mark.parametrize(
    "address",
    "10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 "
    "fec0::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1".split(),
)
def test_the_guard_refuses_what_is_not_public(address):
    with pytest.raises(ProductError, match="HANGTAG_ALLOW_HOSTS"):
        AddressGuard("cdn.example, 10.9.0.0/16").check("shop.example", address)


def test_the_guard_allows_what_is_public_or_named():
    guard = AddressGuard("CDN.example, 10.9.0.0/16")
    cases = [
        ("a", "93.184.216.34"),
        ("a", "2606:2800::1"),
        ("cdn.example", "10.0.0.1"),
        ("a", "10.9.1.1"),
    ]
    assert [guard.check(*case) for case in cases] == [None] * 4


def test_a_url_in_the_allowed_hosts_is_explained():
    with pytest.raises(HangtagError, match="without scheme"):
        AddressGuard("http://localhost:8000")


def test_local_paths_that_are_no_photo(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    paths = [
        str(tmp_path / "gone.jpg"),
        str(tmp_path / "pipe.jpg"),
        "",
        "data:image/png;base64,AA",
        "http://[",
    ]
    assert fetch(*paths) == ["not_found", "unreadable", "no_image", "bad_url", "bad_url"]


def test_a_hosts_headers_do_not_follow_a_redirect(shop, tmp_path):
    (hosts := tmp_path / "hosts.toml").write_text('[LocalHost]\nheaders = {X-Key = "secret"}')
    url = f"http://localhost:{shop.server_port}/redirect?to={shop.url}/jeans.jpg"
    assert fetch(url, hosts=hosts, user_agent="acme-bot/1") == ["ok"]
    sent = [(headers["X-Key"], headers["User-Agent"]) for *_, headers in shop.requests]
    assert sent == [("secret", "acme-bot/1"), (None, "acme-bot/1")]


@pytest.mark.parametrize("text", ["[cdn.example]\nrate = 5", '["a"]\nrate = 0', '["*.a"]', "["])
def test_a_bad_hosts_file_is_named(text, tmp_path):
    (tmp_path / "hosts.toml").write_text(text)
    with pytest.raises(HangtagError, match=r"hosts\.toml"):
        fetch(hosts=tmp_path / "hosts.toml")


def test_the_guard_holds_behind_a_proxy(shop):
    """The shop plays the proxy: it answers for whatever address it is asked for."""
    proxy, allowed, other = shop.url.replace("//", "//me:secret@"), "http://localhost:1", shop.url
    urls = f"{allowed}/jeans.jpg", f"{other}/jeans.jpg", f"{allowed}/redirect?to={other}/jeans.jpg"
    assert fetch(*urls, proxy=proxy, allow_hosts="localhost") == ["ok"] + ["address_refused"] * 2
    (_, asked, headers), _ = shop.requests
    assert (asked, headers["Host"]) == ("http://127.0.0.1:1/jeans.jpg", "localhost:1")
    assert headers["Proxy-Authorization"].startswith("Basic ")


def test_a_host_that_stays_silent_is_given_up_until_it_answers(redis, monkeypatch):
    clock = SimpleNamespace(now=1000, monotonic=lambda: clock.now)
    monkeypatch.setattr(pacing, "time", clock)
    pacer = pacing.FleetPacer(Ledger(redis.url), HostRules(Settings.load(host_rate=1e6)))

    async def story():
        for _ in range(pacing.DOWN_AFTER_FAILURES + 5):
            clock.now += 3 if clock.now < 1300 else pacing.PROBE_SECONDS
            await pacer.wait("dead.example")
            await pacer.note("dead.example", TransientError("timeout", ""))
        with pytest.raises(ProductError, match="not tried"):
            await pacer.wait("dead.example")
        await pacer.wait("other.example")
        await pacer.note("dead.example", None)
        await pacer.wait("dead.example")

    asyncio.run(story())
