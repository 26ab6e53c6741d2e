"""What WordPress does to the texts that the WooCommerce stand-in is sent."""

import html
import re
import unicodedata

KEPT = {"a", "b", "br", "div", "em", "h2", "img", "li", "p", "span", "strong", "table", "td", "tr", "ul"}


def sanitized(text):
    """A SKU, or the whole text of a search for SKUs."""
    text = re.sub(r"<[^<>]*(?=<|$)", lambda found: html.escape(found[0]), text)
    text = re.sub(r"<[^\s>][^>]*>", "", text)
    while (shorter := re.sub(r"%[0-9a-fA-F]{2}", "", text)) != text:
        text = shorter
    return " ".join(text.split())


def collated(text):
    """The database minds neither case nor accents."""
    return "".join(it for it in unicodedata.normalize("NFD", text.lower()) if not unicodedata.combining(it))


def filtered(markup):
    """Leaves the elements that a shop manager may write, without their scripts."""

    def part(found):
        if not found[0].endswith(">") or found[0] == ">":
            return html.escape(found[0], False)
        name = re.match(r"</?(\w*)", found[0])[1].lower()
        return re.sub(r' on\w+="[^"]*"', "", found[0]) if name in KEPT else ""

    return re.sub(r"<[^<>]*>?|>", part, re.sub(r"&(?!#?\w+;)", "&amp;", markup))


def unslashed(text):
    return re.sub(r"\\(.?)", r"\1", text, flags=re.DOTALL)
