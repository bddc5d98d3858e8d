"""Matches a feed's column names to a product's fields."""

import re
from collections.abc import Iterable

# Compared without case, spaces or punctuation. The earlier name wins.
NAMES = {
    "id": "itemgroupid id sku productid retailersku articlenumber itemid handle",
    "image_url": "imageurl imagelink imageurls imagesrc image images imagepath img imgurl imgsrc "
    "imageurl1 image1 photo photos photourl picture pictures pictureurl mainimage mainimageurl "
    "featuredimage productimage productimages productimageurl thumbnail",
    "title": "title name productname producttitle",
    "brand": "brand brandname vendor manufacturer designer brands",
    "country": "country countrycode market",
    "date": "date crawldate scrapedat crawledat timestamp",
    # In hangtag's own exports `price` is its estimate, and the shop's is `listed_price`.
    "price": "listedprice price currentprice sellingprice variantprice finalprice",
    "currency": "listedcurrency currency currencycode pricecurrency",
    "original_price": "originalprice compareatprice variantcompareatprice wasprice oldprice "
    "previousprice previousprices regularprice listprice fullprice initialprice rrp msrp",
    "shop": "shop retailer store",
    "url": "url link producturl productlink",
    "category": "category categories producttype productcategory googleproductcategory",
    "gender": "gender googleshoppinggender",
}
FIELDS = tuple(NAMES)
# Columns that fields are worked out from.
SOURCES = {
    "sale_price": "saleprice specialprice discountedprice discountprice",
    "variants": "variants skus offers",
}


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"^\s*g:", "", name)).casefold()


def by_simple_name(columns: Iterable[str]) -> dict[str, str]:
    present: dict[str, str] = {}
    for column in columns:
        present.setdefault(simplified(column), column)
    return present


def match_columns(columns: Iterable[str]) -> dict[str, str]:
    """For each field or source that the feed has, its column."""
    present = by_simple_name(columns)
    if {"handle", "variantprice", "type"} <= present.keys():  # Shopify's, where Type is a category
        present["category"] = present["type"]
    return {
        field: found
        for field, names in (NAMES | SOURCES).items()
        if (found := next((present[name] for name in names.split() if name in present), None))
    }
