"""Matches a feed's column names to a product's fields."""

import re
from collections.abc import Iterable

# Compared without case, spaces or punctuation. The earlier name wins.
NAMES = {
    "id": "id sku productid retailersku articlenumber itemid",
    "image_url": "imageurl imagelink imageurls imagesrc image images imagepath img imgurl photo "
    "photourl picture pictureurl mainimage featuredimage productimage",
    "title": "title name productname producttitle",
    "brand": "brand brandname vendor manufacturer designer",
    "country": "country countrycode market",
    "date": "date crawldate scrapedat crawledat timestamp",
    # In hangtag's own exports `price` is its estimate, and the shop's is `listed_price`.
    "price": "listedprice price currentprice sellingprice",
    "currency": "listedcurrency currency currencycode pricecurrency",
    "original_price": "originalprice compareatprice wasprice oldprice listprice rrp msrp",
    "shop": "shop retailer store",
    "url": "url link producturl productlink",
    "category": "category categories producttype productcategory",
    "gender": "gender",
}
FIELDS = tuple(NAMES)


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def match_columns(columns: Iterable[str]) -> dict[str, str]:
    """For each field that the feed has, its column."""
    present: dict[str, str] = {}
    for column in columns:
        present.setdefault(simplified(column), column)
    return {
        field: found
        for field, names in NAMES.items()
        if (found := next((present[name] for name in names.split() if name in present), None))
    }
