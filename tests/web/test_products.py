"""POST /v1/products on a real server, with the real models."""

import json
import math
import re
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client import REGISTRY

import hangtag
from hangtag import local_photos, photo_search
from hangtag.engines.backends.dispatcher import EngineFailure
from hangtag.pipeline import pool
from hangtag.shared.settings import Settings
from hangtag.web import products
from hangtag.web.service import Asked, Service
from tests.support.helpers import IMAGES
from tests.support.server import serving
from tools.servers import wait_for

JEANS, HOODIE = IMAGES / "jeans.jpg", IMAGES / "hoodie.jpg"
TEE = {"title": "Plain T-shirt", "brand": "Acme", "country": "DE"}


@pytest.fixture(scope="module")
def url():
    with serving(allow_hosts="127.0.0.1") as base:
        yield base


def post(url, **request):
    return httpx.post(f"{url}/v1/products", timeout=120, **request)


def outcomes(answer):
    assert answer.status_code == 200, answer.text
    return [
        record["error"]["code"] if record["error"] else record["garments"][0]["subclass"]
        for record in answer.json()
    ]


def health(url):
    return httpx.get(f"{url}/healthz").json()


def test_the_records_are_those_of_run(url, shop):
    rows = [
        {"sku": 7, "image": f"{shop.url}/jeans.jpg", "price": "49,90 €", "country": "Germany"},
        {"image_url": f"{shop.url}/hoodie.jpg?sig=secret", "title": "Summer dress", "price": 1.299},
        {"image_url": f"{shop.url}/handbag.jpg"},
        {"image_url": f"{shop.url}/404"},
    ]
    ran = hangtag.run(rows, job="api", book="starter", allow_hosts="127.0.0.1")
    untimed, answer = {"processed_at": None}, post(url, json=rows)
    assert [r | untimed for r in answer.json()] == [r.to_dict() | untimed for r in ran]
    assert [record.status for record in ran] == ["ok", "ok", "no_garment", "failed"]
    assert "secret" not in answer.text


def test_each_product_has_its_own_outcome_in_order(url, shop):
    good = json.dumps({"image_url": f"{shop.url}/jeans.jpg"})
    half = json.dumps({"image_url": f"{shop.url}/half"})
    odd = json.dumps({"image_url": f"{shop.url}/hoodie.jpg", "title": "\ud83d", "price": math.nan})
    body = f'[{good}, 7, {{}}, {{"title": "Tee", "price": 1e999}}, {odd}, {half}, {good}]'
    assert outcomes(post(url, content=body)) == [
        *("jeans", "bad_product", "bad_product", "no_image"),
        *("hoodie", "image_damaged", "jeans"),
    ]
    assert post(url, json=[]).json() == []


def test_uploads_take_shared_fields_and_their_own(url):
    files = [("photo", content) for content in (JEANS.read_bytes(), b"junk", HOODIE.read_bytes())]
    own = json.dumps([{"id": "a"}, {"id": "b"}, {"id": "c", "brand": "Puma"}])
    answer = post(url, files=files, data={"brand": "Zara", "products": own})
    assert outcomes(answer) == ["jeans", "not_an_image", "hoodie"]
    assert [r["id"] + r["brand"] for r in answer.json()] == ["aZara", "bZara", "cPuma"]
    assert post(url, files=files, data={"products": "[{}]"}).status_code == 400


def test_no_file_can_be_named_and_private_addresses_are_refused(shop):
    names = [str(JEANS), f"file://{JEANS}", "jeans.jpg", "s3://bucket/jeans.jpg", "photo:00"]
    rows = [{"image_url": name} for name in (*names, f"{shop.url}/jeans.jpg")]
    rows.append({"image_url": f"{shop.url}/jeans.jpg", "signed_url": str(JEANS)})
    with serving(base=IMAGES, files_root=IMAGES) as url:
        assert outcomes(post(url, json=rows)) == ["file_refused"] * 5 + ["address_refused"] * 2
    assert not shop.requests


@pytest.mark.parametrize(
    ("request_", "status", "said"),
    [
        ({"json": {"image_url": "x"}}, 400, "JSON array"),
        ({"content": b"[][]"}, 400, "JSON array"),
        ({"content": b"[{},"}, 400, "JSON array"),
        ({"content": b"[{"}, 400, "JSON array"),
        ({"content": b"[" * 100_000}, 400, "JSON array"),
        ({"files": {"brand": (None, "Zara")}}, 400, "no file"),
        ({"json": [{}] * 1001}, 413, "1,000 products"),
        ({"files": [("photo", b"")] * 1001}, 413, "1,000 products"),
        ({"files": [("photo", b"")] * 1002}, 413, "1,000 products"),
    ],
)
def test_a_bad_request_is_told_why(url, request_, status, said):
    answer = post(url, **request_)
    assert (answer.status_code, said in answer.json()["detail"]) == (status, True)


@pytest.fixture
def held(monkeypatch):
    """Photos stay in the engines until `go` is set. `batches` has the width of each."""
    state = SimpleNamespace(batches=[], queued=[], go=threading.Event())
    find_garments, submit = pool.find_garments, pool.VisionPool.submit

    def find_when_told(engines, pictures, options):
        state.batches.append([getattr(picture, "size", [0])[0] for picture in pictures])
        state.go.wait(60)
        return find_garments(engines, pictures, options)

    monkeypatch.setattr(pool, "find_garments", find_when_told)
    monkeypatch.setattr(
        pool.VisionPool, "submit", lambda *given: (submit(*given), state.queued.append(1))[0]
    )
    return state


def test_waiting_requests_share_a_batch_and_too_many_are_refused(held, monkeypatch):
    monkeypatch.setattr(products, "AT_ONCE", 4)
    monkeypatch.setattr(products, "MAX_WAITING", 0)
    with serving(threads=1) as url, ThreadPoolExecutor(4) as senders:

        def send(photo):
            return senders.submit(post, url, files={"photo": photo.read_bytes()})

        answers = [send(JEANS)]
        wait_for(lambda: held.batches)
        answers += map(send, [HOODIE, JEANS, HOODIE])
        wait_for(lambda: len(held.queued) == 4)
        refused = post(url, json=[])
        held.go.set()
        assert [outcomes(one.result()) for one in answers] == [["jeans"], ["hoodie"]] * 2
    assert list(map(len, held.batches)) == [1, 3]
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "5")


def test_one_photo_does_not_wait_for_a_long_request(held):
    with serving(threads=1) as url, ThreadPoolExecutor(2) as senders:
        long = senders.submit(post, url, files=[("photo", b"junk")] * 300)
        wait_for(lambda: held.batches and len(held.queued) > local_photos.OPEN_DOWNLOADS)
        short = senders.submit(post, url, files={"photo": JEANS.read_bytes()})
        wait_for(lambda: len(held.queued) > local_photos.OPEN_DOWNLOADS + 1)
        held.go.set()
        assert (outcomes(short.result()), len(outcomes(long.result()))) == (["jeans"], 300)
    assert any(held.batches[1] + held.batches[2])


def test_closing_lets_go_of_a_request_that_is_waiting(shop):
    service = Service(Settings.load(allow_hosts="127.0.0.1"))
    endless = Asked(hangtag.Product(id="1", image_url=f"{shop.url}/drip"))
    with ThreadPoolExecutor() as senders:
        answer = senders.submit(service.records, [endless] * 300)
        wait_for(lambda: len(service.stages.get().pending) > local_photos.OPEN_DOWNLOADS)
        service.close()
        assert isinstance(answer.exception(60), CancelledError)


def test_prices_follow_the_location_and_nothing_is_stored(tmp_path):
    def crawl(price, date):
        rows = [TEE | {"id": n, "title": f"T-shirt no{n}", "date": date} for n in range(40)]
        priced = [row | {"price": price + n % 5} for n, row in enumerate(rows)]
        hangtag.run(priced, out=tmp_path, no_photos=True)

    def amount():
        return post(url, json=[TEE]).json()[0]["price"]["amount"]

    crawl(300, "2026-01-01")
    with serving(tmp_path, no_photos=True, book_seconds=0.01) as url:
        assert amount() == pytest.approx(300, rel=0.2)
        crawl(900, "2026-01-08")
        wait_for(lambda: amount() == pytest.approx(900, rel=0.2))
        assert health(url) == {"ok": True, "models": "unused", "prices": "ready"}
    assert {record.job for record in hangtag.results(tmp_path)} == {"local"}


def test_a_correction_shows_in_the_next_answer(tmp_path):
    row = TEE | {"id": "1", "shop": "a", "price": 20}
    hangtag.run(row, out=tmp_path, no_photos=True)
    with serving(tmp_path, no_photos=True) as url:
        wait_for(lambda: health(url)["prices"] == "ready")
        hangtag.correct(tmp_path, {"shop": "a", "id": "1", "category": "hoodie"})
        answer = post(url, json=[row, row | {"id": "2"}])
    assert outcomes(answer) == ["hoodie", "t-shirt"]
    corrected, other = answer.json()
    assert "corrected" in corrected["flags"] and corrected["price"] != other["price"]


def test_it_answers_while_the_models_load_and_when_they_cannot(monkeypatch):
    go = threading.Event()

    def unreachable(_):
        go.wait()
        raise hangtag.HangtagError("the hub is down")

    monkeypatch.setattr(local_photos, "load_engines", unreachable)
    with serving() as url:
        assert health(url)["models"] == "loading"
        go.set()
        answer = post(url, json=[TEE])
        assert (answer.status_code, "the hub is down" in answer.text) == (503, True)
        assert (health(url)["ok"], health(url)["models"]) == (True, "failed")


def test_after_a_fault_of_the_gpu_it_asks_for_a_restart(monkeypatch):
    def broken(*_):
        raise EngineFailure("the GPU is gone")

    monkeypatch.setattr(pool, "find_garments", broken)
    monkeypatch.setattr(local_photos, "unload", lambda: None)  # the other tests' models are sound
    with serving() as url:
        assert post(url, files={"photo": JEANS.read_bytes()}).status_code == 503
        assert httpx.get(f"{url}/healthz").status_code == 503


def test_an_uploaded_photo_has_the_embedding_of_its_file():
    service = Service(settings := Settings.load())
    vector, model = service.embed(JEANS.read_bytes())
    with pytest.raises(hangtag.HangtagError, match="not one of JPEG"):
        service.embed(b"junk")
    service.close()
    expected, expected_model = photo_search.embedding_of(str(JEANS), settings)
    assert (vector.tolist(), model) == (expected.tolist(), expected_model)


def test_metrics_count_products_and_requests(url):
    def failed():
        labels = {"stage": "api", "outcome": "failed"}
        return REGISTRY.get_sample_value("hangtag_products_total", labels) or 0

    before = failed()
    post(url, json=[1, 2, 3])
    httpx.get(f"{url}/made-up-path")
    text = httpx.get(f"{url}/metrics").text
    assert failed() - before == 3 and "made-up" not in text
    assert 'hangtag_request_seconds_count{route="/v1/products",status="200"}' in text


def test_openapi_describes_the_records_and_no_page_loads_a_cdn(url):
    answer = httpx.get(f"{url}/openapi.json")
    named, operation = (
        answer.json()["components"]["schemas"],
        answer.json()["paths"]["/v1/products"]["post"],
    )
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', answer.text)) <= named.keys()
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    assert schema == {"type": "array", "items": {"$ref": "#/components/schemas/Record"}}
    assert post(url, json=[1]).json()[0].keys() <= named["Record"]["properties"].keys()
    assert [httpx.get(url + path).status_code for path in ("/docs", "/redoc")] == [404, 404]
