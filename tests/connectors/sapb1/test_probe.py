"""What `profile test` finds out about the user's rights."""

import pytest

from connectors.sapb1.delivering import stocked
from connectors.sapb1.test_session import probe
from crossdock.errors import PermanentError
from standins.sapb1_fields import SETS

PREVIEW = "OrdersService_Preview"


@pytest.fixture
def sap(sap):
    sap.books.add("BusinessPartners", CardCode="C1")
    return stocked(sap)


def test_it_reads_and_previews_with_one_session_and_writes_nothing(sap):
    answer = probe(sap.profile())
    assert answer.startswith("SAP Business One 1000250 with company SBODEMO. The user can read items, price lists")
    assert "drafts, and preview an order" in answer
    assert [it.path.rpartition("/")[2] for it in sap.calls if it.method != "GET"] == ["Login", PREVIEW, "Logout"]


@pytest.mark.parametrize(("resource", "told"), [("Drafts", "drafts"), ("Orders", "sales orders")])
def test_it_fails_for_a_user_who_could_make_an_order_and_not_find_it_again(sap, resource, told):
    sap.forbidden = {resource}
    with pytest.raises(PermanentError, match=f"may not read {told}"):
        probe(sap.profile())
    assert sap.sent("POST", "Logout")


def test_it_fails_for_a_user_who_may_read_nothing(sap):
    sap.forbidden = set(SETS)
    with pytest.raises(PermanentError, match=r"may not read items, .*does not have permission"):
        probe(sap.profile())


def test_a_user_who_only_reads_passes_and_is_told_what_it_cannot_do(sap):
    sap.forbidden = {"Drafts", "Orders", "Quotations", "PriceLists", PREVIEW}
    answer = probe(sap.profile())
    assert "may not read price lists, sales orders, quotations and drafts" in answer
    assert "so it cannot read prices or book documents" in answer


def test_a_server_without_a_preview_is_told(sap):
    sap.previews = False
    assert "Unrecognized resource path" in probe(sap.profile())
