import json
from pathlib import Path

import msgspec
import pytest

from hangtag.producer.feeds.reader import Reading
from hangtag.shared.errors import HangtagError
from hangtag.shared.spreadsheets import as_text
from tests.producer.test_feeds import read

FIXTURES = Path(__file__).parents[1] / "fixtures" / "feeds"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text("utf-8"))
URL = "https://cdn.example/a.jpg"
PAGE = "https://shop.example/p/1"
ITEMS = [{"id": n, "name": "Tee", "image": URL, "price": 9} for n in "12"]
CATEGORIES = [{"id": "c", "name": "Tops", "image": URL}]


@pytest.mark.parametrize("name", EXPECTED)
def test_forms_found_in_real_crawls(name):
    products = map(msgspec.structs.asdict, read((FIXTURES / name).read_bytes()))
    for product, wanted in zip(products, EXPECTED[name], strict=True):
        assert {field: product[field] for field in wanted} == wanted


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("Navy &amp;amp; white", "Navy & white"),
        ("<b>Linen</b> shirt<br>blue<!-- 7 -->", "Linen shirt blue"),
        ("Robe d’Ã©tÃ© CittÃ\xa0", "Robe d’été Città"),
        ("\x1b[31mRed\x07 tee\x00", "Red tee"),
        ("<NEW> R&D tee, size <10", "<NEW> R&D tee, size <10"),
        ("Tee <script>go()</script><img src=x>", "Tee <script>go()</script><img src=x>"),
        ("[SALE] “Ｔ” shirt", "[SALE] “Ｔ” shirt"),
        ({"url": "/fernhill", "id": 3, "name": "Fernhill"}, "Fernhill"),
        ({"@type": "Brand", "url": "/fernhill"}, None),
        ({"de": "Kleid", "fr": "Robe"}, "Kleid"),
        ("{'@type': 'Brand', 'name': 'Fernhill'}", "Fernhill"),
    ],
    ids=ascii,
)
def test_text_is_what_a_browser_would_show(cell, text):
    (product,) = read(json.dumps({"image": URL, "title": cell, "brand": cell}))
    assert product.title == product.brand == text


def test_an_ampersand_in_a_url_or_a_files_name_is_no_entity():
    feed = f"image,url\n{URL}?a=1&copy=2&amp;b=3,{PAGE}?a=1&amp;reg=2\nR&amp;D.jpg,\n"
    web, local = read(feed)
    assert (web.image_url, web.url) == (f"{URL}?a=1&copy=2&b=3", f"{PAGE}?a=1&reg=2")
    assert local.image_url == "/feeds/R&amp;D.jpg"


def test_control_characters_do_not_reach_an_export():
    assert as_text("\x00=1\x1b[2J\x9b\u202e\rb") == "'=1[2J\nb"


@pytest.mark.parametrize(
    "cells",
    [
        {"image": f"data:image/gif;base64,R0lG, {URL}"},
        {"image": "data:image/gif;base64,R0lG", "data-src": URL},
        {"image": ["https://cdn.example/placeholder.png", URL]},
        {"image": f"{URL} 2x,https://cdn.example/w_1,h_1/s.jpg 1x"},
        {"image": f"https://cdn.example/s.jpg, {URL} 1.5x"},
        {"image": f'<a href="{PAGE}"><img src="/blank.gif" data-src="{URL}"></a>'},
        {"image": f"background-image: url('{URL}')"},
        {"image": {"@type": "ImageObject", "url": "https://shop.example/i", "contentUrl": URL}},
        {"image": {"edges": [{"node": {"altText": "a.b", "originalSrc": URL}}]}},
        {"images": {"navy": [URL]}},
        {"images": [PAGE, "https://shop.example/p.html", URL]},
        {"image": PAGE, "thumbnail": URL},
        {"variants": [{"sku": "S"}, {"image": {"src": URL}}]},
    ],
    ids=str,
)
def test_the_real_photo_is_taken(cells):
    assert read(json.dumps({"url": PAGE} | cells))[0].image_url == URL


@pytest.mark.parametrize("image", ["data:image/gif;base64,R0lG", PAGE])
def test_what_is_no_photo_is_left_empty_with_a_message(image, caplog):
    assert read(json.dumps({"title": "Tee", "url": PAGE, "image": image}))[0].image_url == ""
    assert "not a photo" in caplog.text


@pytest.mark.parametrize(
    "offers",
    [
        [{"@type": "Offer", "url": PAGE, "price": 42, "priceCurrency": "EUR"}],
        {"@type": "AggregateOffer", "highPrice": 60, "lowPrice": 42, "priceCurrency": "EUR"},
        {"shippingDetails": {"price": 4}, "priceSpecification": {"price": "42 EUR"}},
        {"edges": [{"node": {"value": 38, "price": {"amount": "42.0", "currencyCode": "EUR"}}}]},
        {"red": {"S": {"stock": 3}, "M": {"price": "42 €"}}},
        '[{"price": "42 €"}]',
    ],
    ids=str,
)
def test_nested_offers(offers):
    (product,) = read(json.dumps({"image": URL, "offers": offers}))
    assert (product.price, product.original_price, product.currency) == (42, None, "EUR")


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"items": CATEGORIES, "results": ITEMS},
        {"name": "Spring", "filters": ["x" * 30_000], "products": ITEMS, "data": CATEGORIES},
        {"response": {"shop": CATEGORIES[0], "garments": ITEMS}},
        {"data": {"products": {"edges": [{"cursor": "a", "node": item} for item in ITEMS]}}},
        {"hits": {"total": 2, "hits": [{"_id": "x", "_source": item} for item in ITEMS]}},
        {"name": "Tops", "itemListElement": [{"position": 1, "item": item} for item in ITEMS]},
        {"categories": [CATEGORIES[0] | {"products": [item]} for item in ITEMS]},
        [{"page": 1, "items": [item]} for item in ITEMS],
        [[item] for item in ITEMS],
        {f"sku-{item['id']}": item for item in ITEMS},
        [item | {"related": CATEGORIES, "items": ITEMS} for item in ITEMS],
    ],
    ids=range(11),
)
def test_the_list_that_holds_products_is_found(document, indent):
    products = read(json.dumps(document, indent=indent), reading := Reading())
    assert [(product.id, product.price) for product in products] == [("1", 9), ("2", 9)]
    assert not reading.skipped


def test_pages_of_an_api_on_lines():
    pages = ({"data": {"results": [item]}} for item in ITEMS)
    assert [product.id for product in read("\n".join(map(json.dumps, pages)))] == ["1", "2"]


def test_two_lists_that_could_be_the_products_get_a_message(caplog):
    document = json.dumps({"women": ITEMS[:1], "men": ITEMS[1:]}, indent=1)
    with pytest.raises(HangtagError):
        read(document)
    assert "'women' and 'men'" in caplog.text
    for wanted, ids in (("men", ["2"]), ("*", ["1", "2"])):
        assert [p.id for p in read(document, Reading(mapping={"products": wanted}))] == ids


def test_a_list_that_is_passed_over_is_named(caplog):
    assert len(read(json.dumps({"recommended": ITEMS[:1], "products": ITEMS}))) == 2
    assert "'recommended'" in caplog.text


WOOCOMMERCE = [
    "ID,Typ,Artikelnummer,Name,Datum an dem Angebotspreis endet,Angebotspreis,Regulärer Preis,"
    "Kategorien,Bilder,Übergeordnetes Produkt",
    "ID,Type,UGS,Nom,Date de fin de promo,Tarif promo,Tarif régulier,Catégories,Images,Parent",
    "ID,Tipo,SKU,Nombre,Día en que termina el precio rebajado,Precio rebajado,Precio normal,"
    "Categorías,Imágenes,Superior",
    "ID,Tipo,COD,Nome,Termine data del prezzo di vendita,Prezzo in offerta,Prezzo di listino,"
    "Categorie,Immagine,Genitore",
    "ID,Tipo,SKU,Nome,Data de preço promocional termina em,Preço promocional,Preço,Categorias,"
    "Imagens,Ascendente",
    "ID,Type,Artikelnummer,Naam,Einddatum actieprijs,Actieprijs,Reguliere prijs,Categorieën,"
    "Afbeeldingen,Hoofd",
]


@pytest.mark.parametrize("header", WOOCOMMERCE, ids="de fr es it pt nl".split())
def test_translated_woocommerce_exports(header):
    rows = (
        "7,variable,tee,Tee,,,,Tops,a.jpg,\n8,variation,s,Tee S,2020-01-31,6,9,,,tee\n"
        '9,simple,top,Top,2999-01-31,"6,50",9,Tops,b.jpg,\n'
    )
    products = read(f"{header}\n{rows}")
    assert [(p.id, p.title, p.category, p.price, p.original_price) for p in products] == [
        ("9", "Top", "Tops", 6.5, 9),
        ("7", "Tee", "Tops", 9, None),
    ]


@pytest.mark.parametrize(
    "export",
    [
        "Title,URL handle,Vendor,Product category,Type,SKU,Price,Compare-at price,Cost per item,"
        f"Product image URL\nTee,7,Fernhill,Apparel,Tops,S,40,50,9,{URL}\n,7,,,,M,44,50,9,\n",
        "aw_deep_link|product_name|aw_product_id|merchant_product_id|merchant_image_url|aw_image_url|"
        "merchant_category|search_price|delivery_cost|brand_name|rrp_price|product_price_old\n"
        f"{PAGE}|Tee|9001|7||{URL}|Tops|40.00|4.95|Fernhill|50.00|0.00\n",
        "Product ID;Active (0/1);Name *;Categories (x,y,z...);Price tax included;Wholesale price;"
        "Discount amount;Discount percent;Discount from (yyyy-mm-dd);Discount to (yyyy-mm-dd);"
        "Manufacturer;Image URLs (x,y,z...)\n"
        f"7;1;Tee;Tops;50;9;;20;2020-01-01;;Fernhill;{URL},{URL}2\n",
        "Product ID;Image;Name;Reference;Category;Price (tax excl.);Price (tax incl.);"
        f"Brand;Old price\n7;{URL};Tee;demo_1;Tops;33.333333;40.000000;Fernhill;50\n",
        "sku,store_view_code,attribute_set_code,product_type,categories,name,visibility,price,"
        "special_price,base_image,additional_attributes,configurable_variations\n"
        "7-S,,Top,simple,,Tee S,Not Visible Individually,50.000000,40.000000,,,\n"
        f'7,,Top,configurable,Tops,Tee,Catalog,,,{URL},manufacturer=Fernhill,"sku=7-S,size=S"\n'
        "7,fr,Top,configurable,,Haut,,,,,,\n",
        '<rss xmlns:g="urn:g"><channel><item><g:id>7</g:id><g:structured_title>'
        "<g:digital_source_type>default</g:digital_source_type><g:content>Tee</g:content>"
        "</g:structured_title>"
        f"<g:image_link>{URL}</g:image_link><g:price>50</g:price><g:sale_price>40</g:sale_price>"
        "<g:brand>Fernhill</g:brand><g:product_type>Tops</g:product_type></item></channel></rss>",
        "id\ttitle\tstructured_title\timage_link\tprice\tsale_price\tbrand\tproduct_type\n"
        f'7\t\ttrained_algorithmic_media:"Tee"\t{URL}\t50\t40\tFernhill\tTops\n',
    ],
    ids="shopify awin prestashop prestashop-list magento merchant-xml merchant-tsv".split(),
)
def test_exports_are_read_with_no_flags(export):
    (p,) = read(export)
    assert (p.id, p.title, p.brand, p.category, p.image_url) == (
        "7",
        "Tee",
        "Fernhill",
        "Tops",
        URL,
    )
    assert (p.price, p.original_price) == (40, 50)


def test_magentos_images_are_under_its_media_folder():
    export = "sku,attribute_set_code,base_image\n7,Top,/t/e/tee.jpg\n"
    (product,) = read(export, Reading(base="https://shop.example"))
    assert product.image_url == "https://shop.example/media/catalog/product/t/e/tee.jpg"


@pytest.mark.parametrize(
    "row",
    ["TOTAL:,,18", ",Summe,18", "Total (2 items),,", "```", "---,---,---", "Saved on Monday,,"],
)
@pytest.mark.parametrize("header", ["id,image_url,price", "id,title,price"])
def test_rows_that_are_no_product_are_skipped_and_counted(header, row):
    reading = Reading(needs=("image_url", "title"))
    products = read(f"```csv\n{header}\n1,Total 90.jpg,9\nTotal 90,b.jpg,9\n{row}\n", reading)
    assert ([product.id for product in products], reading.skipped.total()) == (["1", "Total 90"], 1)
