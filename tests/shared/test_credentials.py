"""Passwords and signatures go to their server and nowhere else."""

import base64

import pytest

import hangtag
from hangtag.shared.credentials import without_credentials
from hangtag.shared.settings import Settings
from tests.support.helpers import hangtag as command

LOCAL = {"HANGTAG_ALLOW_HOSTS": "127.0.0.1"}


@pytest.mark.parametrize(
    "secret",
    [
        "X-Amz-Algorithm=AWS4&X-Amz-Credential=A%2Fb&X-Amz-Date=1&X-Amz-Expires=9&X-Amz-Signature=f",
        "AWSAccessKeyId=A&Expires=1&Signature=a%2Bb%3D",
        "X-Goog-Credential=a&X-Goog-Date=1&X-Goog-Signature=f",
        "Policy=e~_&Signature=a~_&Key-Pair-Id=K",
        "sp=r&st=1&se=2&spr=https&sv=2024&sr=b&sig=a%3D",
        "hdnts=exp=1~acl=/*~hmac=f",
        "md5=abc&expires=1",
        "token=abc&exp=1",
        "ik-t=1&ik-s=f",
        "s=0123456789abcdef0123456789abcdef",
        "api_key=abc",
    ],
)
@pytest.mark.parametrize("path", ["a.jpg", "photos/7"])
def test_a_signature_goes_and_what_chooses_the_photo_stays(secret, path):
    plain = f"https://cdn.example/{path}"
    assert without_credentials(f"{plain}?{secret}") == plain
    assert without_credentials(f"{plain}?w=9&{secret}&v=%7e#x") == f"{plain}?w=9&v=%7e#x"


@pytest.mark.parametrize(
    "url", ["https://a.example/@b/c@2x.jpg?s=500&sp=1&key=7&expires=1&md5x=", "/a.jpg?sig=1", ""]
)
def test_anything_else_is_left_as_it_is(url):
    assert without_credentials(url) == url


def test_a_token_that_may_be_the_photos_only_name_still_tells_photos_apart():
    first, second = (without_credentials(f"https://a.example/get?token=hunter{n}") for n in (1, 2))
    assert first != second and "hunter" not in first and without_credentials(first) == first
    assert without_credentials("https://a.example/1.jpg?token=a") == "https://a.example/1.jpg"


def test_a_feeds_password_fetches_its_photos_and_is_not_kept(shop, tmp_path):
    private = shop.url.replace("//", "//me:hunter2@")
    shop.files["feed.csv"] = f"image_url,url\njeans.jpg,{private}/p\ngone.jpg,\n".encode()
    arguments = f"{private}/feed.csv", "--out", tmp_path / "out", "--format", "jsonl"
    done = command("run", *arguments, env=LOCAL)
    login = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    assert {headers["Authorization"] for *_, headers in shop.requests} == {login}
    kept = [path.read_text() for path in tmp_path.rglob("*.jsonl")]
    kept.append(command("enqueue", f"{private}/feed.csv", "--dry-run", env=LOCAL).stdout)
    assert f"{shop.url}/jeans.jpg" in done.stdout
    assert "hunter2" not in "".join([done.stdout, done.stderr, *kept])


@pytest.mark.parametrize(
    "arguments",
    [
        ["ftp://me:hunter2@127.0.0.1/feed.csv"],
        ["s3://me:hunter2@bucket/feed.csv"],
        ["http://me:hunter2@127.0.0.1:{port}?format=csv"],
        ["-", "--base", "ftp://me:hunter2@127.0.0.1"],
    ],
)
def test_an_error_does_not_repeat_a_password(arguments, shop):
    arguments = [one.format(port=shop.server_port) for one in arguments]
    done = command("enqueue", *arguments, "--dry-run", env=LOCAL, status=1)
    assert "hunter2" not in done.stderr


def test_a_fresh_signature_is_the_same_offer_and_the_same_photo(shop, tmp_path, engines):
    def run(signature, **options):
        product = {"image_url": f"{shop.url}/jeans.jpg?w=9&Signature={signature}"}
        cache = {"vision_cache_mb": 9, "cache": tmp_path / "cache"}
        return hangtag.run(product, allow_hosts="127.0.0.1", **cache, **options)[0]

    (tmp_path / "cache").mkdir()
    for tower in Settings.load().cache_folder.glob("siglip-int8-*"):
        (tmp_path / "cache" / tower.name).symlink_to(tower)
    first, resumed = (run(signature, out=tmp_path / "out") for signature in ("a%2Fb", "c"))
    assert first == resumed and first.image_url == f"{shop.url}/jeans.jpg?w=9"
    assert shop.requests[0][1] == "/jeans.jpg?w=9&Signature=a%2Fb"
    assert run("d").offer == first.offer and shop.statuses[-1] == 304


def test_show_draws_a_signed_photo(shop, tmp_path, engines):
    command("run", f"{shop.url}/jeans.jpg?Signature=a", "--show", env=LOCAL, cwd=tmp_path)
    assert shop.visits == {"/jeans.jpg?Signature=a": 2}
    assert [path.name for path in tmp_path.glob("*.png")] == ["jeans-steps.png"]
