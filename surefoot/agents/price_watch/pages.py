"""Reads a product's name, price and stock from its page. An ambiguous price raises ValueError."""

import contextlib
import json
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from html.parser import HTMLParser
from typing import Any

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning

from surefoot.agents.price_watch.findings import Observation
from surefoot.agents.price_watch.watchlist import Shop
from surefoot.toolkits.tables import Column, TableError, TableOptions, table_from_rows

_STOCK = dict.fromkeys(["instock", "limitedavailability", "onlineonly", "instoreonly", "true"], True)
_STOCK |= dict.fromkeys(["outofstock", "soldout", "backorder", "preorder", "oos", "false"], False)
_META = {
    "name": "meta[property='og:title'], h1",
    "price": "[itemprop=price], meta[property='product:price:amount'], meta[property='og:price:amount']",
    "priceCurrency": "[itemprop=priceCurrency], meta[property$=':price:currency']",
    "availability": "[itemprop=availability], meta[property$=':availability']",
}


def parsed(html: str) -> BeautifulSoup:
    # Python's parser asserts on a marked section that it does not know, where a browser sees a comment.
    html = html.replace("<![", "<! [") + " "
    # The parser stops at a tag or a comment that never ends, and a browser shows nothing after one. Drop that part,
    # because BeautifulSoup would take quadratic time to read it. The space above ends any last text.
    scanner = HTMLParser()
    scanner.feed(html)
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        return BeautifulSoup(html.removesuffix(scanner.rawdata), "html.parser")


def read_product(url: str, text: str, shop: Shop) -> Observation | None:
    """Returns None if the page shows no product."""
    offer = _from_json(text) if text.lstrip().startswith("{") else _from_html(parsed(text), shop)
    availability = re.sub(r"[\s_-]", "", str(offer.get("availability", "")).rpartition("/")[2]).lower()
    name, in_stock = _line(offer.get("name") or ""), _STOCK.get(availability)
    if availability == "discontinued":
        return Observation(url=url, state="missing", name=name, note="Its page says that it is discontinued.")
    price, symbol = _amount(offer.get("price"), shop.decimal, shown=bool(shop.price))
    if price is None and in_stock is not False:
        if offer.get("price") is None:
            return None
        raise ValueError(f"Its price reads {_line(offer['price'])!r}, which is no price.")
    currency = _line(offer.get("priceCurrency") or symbol)
    return Observation(url=url, state="listed", name=name, price=price, currency=currency, in_stock=in_stock)


def _from_json(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError):
        return {}
    if "offers" in found:
        return _best_offer(found)
    names = {"currency": "priceCurrency", "in_stock": "availability", "title": "name"}
    return {names.get(key, key): value for key, value in found.items()}


def _from_html(page: BeautifulSoup, shop: Shop) -> dict[str, Any]:
    offer: dict[str, Any] = {key: _value(tag) for key, selector in _META.items() if (tag := page.select_one(selector))}
    offers: list[dict[str, Any]] = []
    for script in page.select("script[type='application/ld+json']"):
        with contextlib.suppress(ValueError, RecursionError):
            offers += map(_best_offer, _products(json.loads(script.get_text(), parse_float=Decimal, strict=False)))
    offer |= offers[0] if offers else {}
    if shop.price:
        prices = [_value(tag) for tag in page.select(shop.price)]
    else:
        prices = [each["price"] for each in offers if "price" in each] or list(map(_value, page.select(_META["price"])))
    if len({_amount(each, shop.decimal, shown=bool(shop.price))[0] for each in prices}) > 1:
        raise ValueError("Its page has several prices. Give the shop a `price` selector that matches one.")
    offer["price"] = prices[0] if prices else None
    if shop.sold_out and (prices or page.select_one(shop.sold_out)):
        offer["availability"] = page.select_one(shop.sold_out) is None
    return offer


def _products(data: Any) -> Iterator[dict[str, Any]]:
    """The page's main products in JSON-LD, without those in lists of related products."""
    for item in _objects(data):
        if "Product" in str(item.get("@type")):
            yield item
        yield from _products(item.get("@graph") or item.get("mainEntity"))


def _best_offer(product: dict[str, Any]) -> dict[str, Any]:
    """The cheapest offer among the product's variants."""
    offers = []
    for offer in _objects(product.get("offers")):
        detail = next(iter(_objects(offer.get("priceSpecification"))), {})
        found = {key: offer.get(key, detail.get(key)) for key in ("price", "priceCurrency", "availability")}
        found["price"] = offer.get("lowPrice", found["price"])
        offers.append({key: value for key, value in found.items() if value is not None})
    best = min(offers, key=lambda each: _amount(each.get("price"), ".", shown=False)[0] or Decimal("inf"), default={})
    return best | ({"name": product["name"]} if product.get("name") else {})


def _objects(data: Any) -> list[dict[str, Any]]:
    return [each for each in (data if isinstance(data, list) else [data]) if isinstance(each, dict)]


def _amount(given: object, decimal: str | None, *, shown: bool) -> tuple[Decimal | None, str]:
    """The price and its currency; 0 means no price. Markup uses a decimal point, but `shown` text may use a comma."""
    text = re.sub(r"[.,][-\u2013]+(?=\D*$)", "", _line(given))
    words = re.fullmatch(r"\D*?(\d(?:[\d.,'\u2019 ]*\d)?)\D*", text)
    readings = _readings(text) or (_readings(words[1]) if words else {})
    if len({each.values[0] for each in readings.values()}) > 1:
        mark = "." if "," not in text and not (shown and isinstance(given, str)) else decimal
        if mark is None:
            raise ValueError(f'Its price {text!r} can be read in two ways. Give the shop decimal = "." or ",".')
        readings = {mark: readings[mark]}
    for column in readings.values():
        if isinstance(price := column.values[0], Decimal):
            return (price if price > 0 else None), column.unit
    return None, ""


def _readings(text: str) -> dict[str, Column]:
    """The text as a table's cell, for each decimal mark with which the cell is a number."""
    readings: dict[str, Column] = {}
    for mark in (".", ","):
        with contextlib.suppress(TableError):
            # A table would take a number with a leading zero for an id.
            table = table_from_rows(["price"], [[re.sub(r"^0+(?=\d)", "", text)]], TableOptions(decimal=mark))
            if table.columns[0].type == "number":
                readings[mark] = table.columns[0]
    return readings


def _value(tag: Tag) -> str:
    if given := tag.get("content") or (tag.name == "link" and tag.get("href")):
        return str(given)
    # In 19<sup>99</sup>, the cents must not run into the dollars.
    parts = [(part, bool(part.parent and part.parent.name == "sup")) for part in tag.strings]
    text = ""
    for part, raised in parts:
        cents = raised and re.fullmatch(r"\d\d", part.strip()) and text.rstrip()[-1:].isdigit()
        text = text.rstrip() + ("," if "." in text else ".") + part.strip() if cents else text + part
    return text


def _line(value: object) -> str:
    return "".join(each for each in " ".join(str(value).split()) if each.isprintable())[:120]
