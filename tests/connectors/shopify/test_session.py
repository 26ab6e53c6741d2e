"""The profile, the login, and the errors that any request may meet."""

import pytest

from connectors.shopify.calls import on, probe, read
from crossdock.checking import parse
from crossdock.connectors.context import LocalContext
from crossdock.connectors.shopify import connector
from crossdock.errors import ConfigurationError, LoginError, ThrottledError, TransientError
from standins.shopify import CLIENT_SECRET, failing
from support.scripted import Answer


def profile(**keys):
    return parse(connector.profile, {"connector": "shopify", "shop": "acme", "accessToken": "a-token", **keys})


@pytest.mark.parametrize(
    "shop", [" Acme ", "acme.myshopify.com", "https://acme.myshopify.com/admin", "admin.shopify.com/store/acme/orders"]
)
def test_a_shop_is_named_as_people_name_it(shop):
    assert profile(shop=shop).base == "https://acme.myshopify.com"


@pytest.mark.parametrize(
    "keys",
    [
        {"shop": "acme.example"},
        {"shop": "acme.myshopify.com.example"},
        {"shop": ""},
        {"clientId": "id", "clientSecret": "secret"},
        {"accessToken": None, "clientId": "id"},
    ],
)
def test_another_domain_or_an_unclear_login_is_refused(keys):
    with pytest.raises(ConfigurationError):
        profile(**keys)


@pytest.mark.parametrize("path", ["/", "/admin/api/2026-01/", "/admin/api/2026-07/graphql.json"])
def test_the_base_address_may_end_in_the_apis_path(shopify, path):
    told = probe(shopify.profile("client", baseUrl=shopify.url + path))
    assert told == "Acme Tools (acme.myshopify.com) answered, with Admin API 2026-07"


def test_a_probe_names_the_scopes_that_are_lacking_where_it_is_told_them(shopify):
    shopify.scopes -= {"write_inventory"}
    assert probe(shopify.profile()).endswith("The app lacks write_inventory (to write stock)")
    on(shopify, "query", Answer(200, {"errors": [{"message": "Not passed on"}]}))
    assert probe(shopify.profile()) == "acme.myshopify.com answered, with Admin API 2026-07"


def test_workers_share_one_token_and_renew_it_once(shopify):
    shared, logins = LocalContext(), []
    for turn in range(4):
        if turn == 2:
            shopify.expire_login()
        probe(shopify.profile("client"), shared)
        logins.append(shopify.logins)
    assert logins == [1, 1, 2, 2]


def test_a_refused_secret_is_not_repeated(shopify):
    with pytest.raises(LoginError, match="invalid_client") as caught:
        probe(shopify.profile("client", clientId="another"))
    assert CLIENT_SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("answer", "error", "told"),
    [
        (Answer(402, {"errors": "Unavailable Shop"}), LoginError, "frozen"),
        (Answer(423, {"errors": "Locked"}), LoginError, "locked"),
        (Answer(404, {"errors": "Not Found"}), LoginError, "no such shop"),
        (Answer(429, headers={"Retry-After": "60"}), ThrottledError, "429"),
        (Answer(502, b"Bad gateway"), TransientError, "502"),
        (failing("INTERNAL_SERVER_ERROR", "Request ID: 7"), TransientError, "Request ID: 7"),
        (failing("ACCESS_DENIED", "Not approved", data={"orders": None}), LoginError, "Not approved"),
    ],
)
def test_failures_are_classed_by_what_to_do(shopify, answer, error, told):
    on(shopify, "query", answer)
    with pytest.raises(error, match=told):
        read(shopify.profile(), "order")
