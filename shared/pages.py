"""What the URL of a product's page says: which shop it is, and which product."""

import re

from hangtag.shared.locations import host_of

# Set by ads, mailings, affiliates and a shop's own lists. Others, such as colour=, name a product.
TRACKING = re.compile(
    r"(utm_|mc_|pk_|mtm_|hsa_|gad_|_branch|pf_rd_|pd_rd_|pr_|cm_|aff_?id|affiliate)[^=]*(=|$)"
    r"|(gclid|gclsrc|[gw]braid|dclid|fbclid|msclkid|ttclid|twclid|yclid|igshid|epik|srsltid|awc"
    r"|irclickid|irgwc|clickid|cjevent|ran(mid|eaid|siteid)|ref|ref_|referrer|source|src|campaign"
    r"|cmpid|icid|spm|scm|_ga|_gl|_pos|_sid|_ss|_psq|_fid|_kx|queryid|position|sessionid"
    r"|jsessionid|phpsessid)(=|$)",
    re.IGNORECASE,
)
ADDRESS = re.compile(r"(?:https?:)?//(?:[^/?#]*@)?(?:www\.)?([^/?#]*)(.*)", re.I | re.DOTALL)
ROUTE = re.compile("[!/]|.*=")  # a fragment that picks a product or variant, not a heading


def shop_of(url: str | None) -> str | None:
    return (host_of(url).removeprefix("www.") or None) if url else None


def canonical_page(url: str) -> str:
    """The same however a crawler came to the page."""
    if found := ADDRESS.match(url):
        url = found[1].lower() + found[2]
    url, _, fragment = url.partition("#")
    path, _, query = url.partition("?")
    kept = query and "&".join(sorted(p for p in query.split("&") if p and not TRACKING.match(p)))
    is_route = fragment and ROUTE.match(fragment) and not TRACKING.match(fragment)
    return path.rstrip("/") + f"?{kept}" * bool(kept) + f"#{fragment}" * bool(is_route)
