"""What goes in and what comes out. docs/record.md describes each field."""

import hashlib
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from hangtag.shared.notebook import record_html

SCHEMA = 1
Status = Literal["ok", "no_garment", "failed"]
Verdict = Literal["below", "within", "above"]
Evidence = Literal["strong", "weak", "none"]
UNKNOWN_CATEGORY_FLAG = "category_unknown"


def digest(*values: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(values), digest_size=12).hexdigest()


def timestamp(when: datetime | None = None) -> str:
    return (when or datetime.now(UTC)).isoformat(timespec="microseconds").replace("+00:00", "Z")


class Listing(Struct, frozen=True, kw_only=True):
    """What a product and its record have in common."""

    id: str
    image_url: str
    title: str | None = None
    brand: str | None = None
    country: str | None = None
    date: str | None = None
    original_price: float | None = None
    shop: str | None = None
    url: str | None = None
    category: str | None = None
    gender: str | None = None
    gtin: str | None = None  # 14 digits
    mpn: str | None = None

    @property
    def offer(self) -> str:
        """Ids collide across shops, colourways share one, and a photo sells in many markets."""
        return digest(self.shop, self.id, self.image_url, self.country, self.date)

    def listing_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Listing.__struct_fields__}


class Product(Listing, frozen=True, kw_only=True):
    price: float | None = None
    currency: str | None = None
    # `image_url` with its signature or password. It is only for the request, and is never stored.
    signed_url: str | UnsetType = UNSET

    @property
    def unsigned(self) -> Product:
        return replace(self, signed_url=UNSET) if self.signed_url else self


class Options(Struct, frozen=True, kw_only=True):
    """The choices that change what a record holds."""

    masks: bool = False
    colors: int = 5
    attributes: bool | UnsetType = UNSET
    embeddings: bool | UnsetType = UNSET
    shortcut: Literal["off", "exact", "broad"] | UnsetType = UNSET
    no_photos: bool | UnsetType = UNSET


class Versions(Struct, frozen=True, kw_only=True):
    segmenter: str
    classifier: str
    book: str


class Alternative(Struct, frozen=True):
    subclass: str
    confidence: float


class Mask(Struct, frozen=True):
    size: tuple[int, int]  # height, width
    counts: str  # COCO run-length


class Color(Struct, frozen=True):
    name: str
    family: str
    hex: str
    share: float


class Attribute(Struct, frozen=True):
    value: str
    confidence: float


class Garment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """From text alone, it has no confidence, box, colours or complexity, and maybe no subclass."""

    zone: str
    superclass: str
    subclass: str | None
    confidence: float | None
    alternatives: list[Alternative]
    box: tuple[int, int, int, int] | None  # x, y, width, height
    mask: Mask | None = None
    colors: list[Color]
    complexity: float | None
    attributes: dict[str, Attribute] | None = None
    embedding: list[float] | None = None


class Factors(Struct, frozen=True, kw_only=True):
    """They multiply to the amount."""

    base: float
    brand: float = 1.0
    subclass: float = 1.0
    country: float = 1.0
    month: float = 1.0
    words: float = 1.0
    look: float = 1.0


class Preview(Struct, frozen=True):
    """A thumbnail, with each garment's box and its outline as an SVG path over the thumbnail."""

    jpeg: bytes
    size: tuple[int, int]
    outlines: list[tuple[tuple[int, int, int, int], str]]


class Price(Struct, frozen=True, kw_only=True):
    amount: float
    low: float
    high: float
    currency: str
    basis: str
    samples: int
    markets: str
    years: str
    factors: Factors
    verdict: Verdict | None
    # Records stored by 0.2 and earlier have neither.
    evidence: Evidence | None = None
    reason: str | None = None

    def __str__(self) -> str:
        amount = f"{self.amount:,.{2 if self.amount < 1000 else 0}f}"
        return f"{amount} {self.currency} ({self.low:,.0f}-{self.high:,.0f})"


class Failure(Struct, frozen=True):
    code: str
    message: str


class Record(Listing, frozen=True, kw_only=True):
    schema: int = SCHEMA
    status: Status
    error: Failure | None = None
    garments: list[Garment] = []
    price: Price | None = None
    flags: list[str] = []
    listed_price: float | None = None
    listed_currency: str | None = None
    job: str
    processed_at: str
    versions: Versions
    options: Options

    @classmethod
    def of(cls, product: Product, processed_at: str = "", **outcome: Any) -> Record:
        return cls(
            **product.listing_fields(),
            listed_price=product.price,
            listed_currency=product.currency,
            processed_at=processed_at or timestamp(),
            **outcome,
        )

    @property
    def product(self) -> Product:
        return Product(
            **self.listing_fields(), price=self.listed_price, currency=self.listed_currency
        )

    def to_dict(self) -> dict[str, Any]:
        """The record as it reads from JSON."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain

    def _repr_html_(self) -> str:
        return record_html(self)


class ProductWithPhoto(Product, frozen=True, kw_only=True):
    """One whose photo came with it. Its `image_url` is only a name, made from the photo."""

    photo: bytes


class StoredProduct(Product, frozen=True, kw_only=True):
    """A product read from a line of earlier results."""

    record: Record
