"""Takes passwords and signatures out of URLs, for whatever is stored or shown."""

import re

from hangtag.shared.locations import IMAGE_SUFFIX
from hangtag.shared.records import digest

_URL = re.compile(r"([a-z][a-z0-9+.-]+://)([^/?#]*@)?([^?#]*)(\?[^#]*)?(.*)", re.I | re.DOTALL)
# Those of S3, Google, CloudFront, Azure, Akamai, Cloudflare, Alibaba, Tencent, imgix and ImageKit.
_SIGNATURE = re.compile(
    r"((x-(amz|goog|oss)-|q-|oauth_)?signature|sig|sign|hmac|hdnts|hdnea|__token__|auth_key|ik-s"
    r"|(access|auth|api)[_-]?(token|key)|(client_)?secret|password|passwd)=.*"
    r"|s=[0-9a-f]{32}|verify=\d{10}-.*",
    re.IGNORECASE,
)
_EXPIRY = re.compile(r"(expires?|expiry|exp|e|oe)=.*", re.IGNORECASE)
# Beside an expiry these are signatures. Alone, they may be all that names the photo.
_TOKEN = re.compile(r"(token|auth|jwt)=(?!~[0-9a-f]{24}$).*", re.IGNORECASE)
_HASH = re.compile(r"(md5|oh)=.*", re.IGNORECASE)
# What a signature covers and changes with. Without one, such short names could mean anything.
_SIGNED = re.compile(
    r"(x-(amz|goog)-[\w-]+|x-oss-(date|expires|credential|signature-version|security-token)"
    r"|(aws|oss)accesskeyid|googleaccessid|security-token|policy|key-pair-id|keyname|ik-t"
    r"|s(v|s|rt|p|e|t|pr|r|ip|i|es|koid|ktid|kt|ke|ks|kv)|q-[\w-]+|oauth_\w+|_nc_\w+"
    r"|timestamp|nonce)=.*",
    re.IGNORECASE,
)
# Most queries have none of these, and one search saves taking them apart.
_SUSPECT = re.compile(rf"[?&]({_SIGNATURE.pattern}|{_TOKEN.pattern}|{_HASH.pattern})", re.I)
_PHOTO = re.compile(rf"{IMAGE_SUFFIX}$", re.IGNORECASE)


def without_password(url: str) -> str:
    if "@" in url and (parts := _URL.fullmatch(url)) and parts[2]:
        return parts[1] + url[parts.end(2) :]
    return url


def without_credentials(url: str) -> str:
    """The same for every signature of a URL, and otherwise unchanged."""
    url = without_password(url)
    if not ("?" in url and _SUSPECT.search(url) and (parts := _URL.fullmatch(url)) and parts[4]):
        return url
    start, _, path, query, fragment = parts.groups()
    given = query[1:].split("&")
    secret = [_SIGNATURE]
    if any(map(_EXPIRY.fullmatch, given)):
        secret += [_TOKEN, _HASH]
    elif _PHOTO.search(path):
        secret += [_TOKEN]
    if any(kind.fullmatch(one) for kind in secret for one in given):
        secret += [_EXPIRY, _SIGNED]
    kept = [
        f"{token[1]}=~{digest(one)}" if (token := _TOKEN.fullmatch(one)) else one
        for one in given
        if not any(kind.fullmatch(one) for kind in secret)
    ]
    return f"{start}{path}{'?' * bool(kept)}{'&'.join(kept)}{fragment}"
