"""The text that a browser would show for a cell."""

import html
import re
from functools import lru_cache
from html.parser import HTMLParser

from hangtag.shared.spreadsheets import CONTROLS

TAG = re.compile(r"<!--|</?[a-z][^<>]*>", re.IGNORECASE)
# A name is taken for markup only by the tags that format text, since "<NEW>" in a title is text.
FORMATTING = re.compile(
    r"<!--.*?-->|<(a|b|bdi|br|del|div|em|font|h[1-6]|i|ins|li|mark|p|s|small|span|strong|sub|sup|u)"
    r"(\s[^<>]*)?/?>",
    re.IGNORECASE | re.DOTALL,
)
ENTITY = re.compile(r"&#?\w{1,32};")
# How UTF-8 looks when read as Windows-1252 or Mac Roman. Checking is far quicker than ftfy.
MOJIBAKE = re.compile("[Â-ô√‚](?:[\x80-\xbfŒœŠšŸŽžƒˆ˜–-›€™Ä]|(?<=[ÃÂ]) |(?<=√).)")
INVISIBLE = re.compile(f"{CONTROLS.pattern}|[\ud800-\udfff\ufeff]")
MAX_MARKUP_CHARACTERS = 20_000  # the markup around one name or price, with room to spare

VOID = frozenset("br hr img input link meta source wbr".split())
BLOCKS = frozenset("br dd div dt h1 h2 h3 h4 h5 h6 hr li p td th tr ul".split())
UNSHOWN = frozenset(["script", "style", "template"])
HIDING_STYLE = re.compile(r"display\s*:\s*none")

Attributes = dict[str, str | None]


def looks_damaged(text: str) -> bool:
    """A quick test that passes nearly all text which `shown` would leave alone."""
    return bool(
        ("&" in text and ENTITY.search(text))
        or "<" in text
        or (not text.isprintable() and INVISIBLE.search(text))
        or (not text.isascii() and MOJIBAKE.search(text))
    )


def mended(text: str) -> str:
    """Without entities, mis-decoded UTF-8, lone surrogates or control characters."""
    if not looks_damaged(text):
        return text
    return _mended(text[:MAX_MARKUP_CHARACTERS])


@lru_cache(maxsize=1024)
def _mended(text: str) -> str:
    if not looks_damaged(unescaped := ENTITY.sub(lambda found: html.unescape(found[0]), text)):
        return unescaped  # the usual case, in a tenth of ftfy's time

    import ftfy

    # Its other fixes would change text that is as the shop meant it.
    fixed = ftfy.fix_text(
        text,
        unescape_html=True,
        uncurl_quotes=False,
        fix_latin_ligatures=False,
        fix_character_width=False,
        fix_line_breaks=False,
        normalization=None,
    )
    return CONTROLS.sub("", fixed)


class Renderer(HTMLParser):
    """Subclasses put into words what an element's look says, with `around`."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.open: list[tuple[str, int, Attributes]] = []

    def around(self, tag: str, attributes: Attributes, text: str) -> str:
        return f" {text} " if tag in BLOCKS else text

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.open.append((tag, len(self.parts), dict(attrs)))
        if tag in VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        while any(tag == name for name, *_ in reversed(self.open)):
            name, start, attributes = self.open.pop()
            text = "".join(self.parts[start:])
            del self.parts[start:]
            hidden = "hidden" in attributes or HIDING_STYLE.search(attributes.get("style") or "")
            if not (hidden or name in UNSHOWN):
                self.parts.append(self.around(name, attributes, text))
            if name == tag:
                return

    def handle_data(self, data: str) -> None:
        self.parts.append(data)

    def render(self, markup: str) -> str:
        self.feed(markup[:MAX_MARKUP_CHARACTERS])
        self.close()
        while self.open:
            self.handle_endtag(self.open[-1][0])
        return re.sub(r"[ \t\r\n]+", " ", "".join(self.parts))


def shown(
    text: str, renderer: type[Renderer] = Renderer, tags: re.Pattern[str] = FORMATTING
) -> str:
    is_markup = "<" in text and tags.search(text, 0, MAX_MARKUP_CHARACTERS)
    return mended(renderer().render(text) if is_markup else text).strip()
