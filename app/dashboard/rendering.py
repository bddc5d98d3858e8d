"""The template environment. It escapes every value, so crawled text stays text."""

from base64 import b64encode
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from hangtag.dashboard.figures import BANDS, GROUPS
from hangtag.dashboard.products import ORDERS
from hangtag.shared.locations import is_web
from hangtag.shared.records import Preview

VERDICTS = {"below": "unusually low", "within": "usual", "above": "unusually high"}
STATUSES = {"ok": "ok", "no_garment": "no garment", "failed": "failed"}
# Where CSS's colour of that name would be garish or unlike cloth.
TINTS = {"red": "#c8323c", "blue": "#3b68c5", "green": "#3a8f55", "yellow": "#eccb35"}
TINTS |= {"brown": "#7a5236", "beige": "#d8c6aa", "purple": "#7a4aa8"}


def money(amount: float | None, currency: str | None = None) -> str:
    if amount is None:
        return ""
    digits = 0 if amount >= 1000 and amount == round(amount) else 2
    return f"{amount:,.{digits}f} {currency or ''}".strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def key_text(key: int) -> str:
    return key.to_bytes(8, signed=True).hex()


def jpeg_url(preview: Preview) -> str:
    return f"data:image/jpeg;base64,{b64encode(preview.jpeg).decode()}"


@cache
def environment(package: str) -> Environment:
    """For the templates of `package`, which may use the shared ones."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("hangtag.dashboard")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"money": money, "counted": counted, "jpeg_url": jpeg_url}
    templates.filters |= {"whole": "{:,}".format, "share": "{:.0%}".format, "key": key_text}
    templates.filters |= {"signed": "{:+.0f}%".format, "index": "{:.2f}".format}
    templates.tests["web"] = lambda url: bool(url and is_web(url))
    templates.globals |= {"VERDICTS": VERDICTS, "STATUSES": STATUSES, "TINTS": TINTS}
    templates.globals |= {"GROUPS": GROUPS, "BANDS": BANDS}
    templates.globals["ORDERS"] = {name: label for name, (label, _) in ORDERS.items()}
    return templates
