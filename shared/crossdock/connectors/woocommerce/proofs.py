"""The ways in which WooCommerce takes its keys. Over plain HTTP it takes only a signature."""

from typing import Any, cast
from urllib.parse import parse_qsl, quote, urlencode

from crossdock.connectors.http.auth import basic_pair
from crossdock.connectors.http.client import Proof
from crossdock.connectors.http.masking import Mask
from crossdock.connectors.woocommerce.profile import WooCommerceProfile


def proofs_for(profile: WooCommerceProfile, mask: Mask) -> list[Proof]:
    """In the order in which to try them. A loopback address may be a tunnel or a proxy that goes on in HTTPS."""
    key, secret = profile.consumer_key.get_secret_value(), profile.consumer_secret.get_secret_value()
    pair = basic_pair(key, secret)
    mask.add(key, secret, pair)
    plain = _in_query(key, secret) if profile.query_string_auth else Proof({"authorization": f"Basic {pair}"})
    if profile.is_encrypted:
        return [plain]
    return [_signed(key, secret), plain] if profile.is_loopback else [_signed(key, secret)]


def _in_query(key: str, secret: str) -> Proof:
    return Proof(sign=lambda _, url: _with_only(url, consumer_key=key, consumer_secret=secret))


def _signed(key: str, secret: str) -> Proof:
    from oauthlib import oauth1

    signer = oauth1.Client(
        key, secret, signature_method=oauth1.SIGNATURE_HMAC_SHA256, signature_type=oauth1.SIGNATURE_TYPE_QUERY
    )
    return Proof(sign=lambda method, url: str(signer.sign(_ascii(_with_only(url)), cast(Any, method))[0]))


def _with_only(url: str, **credentials: str) -> str:
    """A redirect repeats the credentials of the request before."""
    place, _, query = url.partition("?")
    others = [pair for pair in parse_qsl(query) if not pair[0].startswith(("oauth_", "consumer_"))]
    return f"{place}?{urlencode([*others, *credentials.items()], quote_via=quote)}"


def _ascii(url: str) -> str:
    """The signature is over the path as it is sent."""
    scheme, _, host, rest = url.split("/", 3)
    return f"{scheme}//{host}/{quote(rest, safe='%/?&=:@+,;')}"
