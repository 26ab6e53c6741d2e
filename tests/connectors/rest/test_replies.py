"""What the reply to a write proves."""

import pytest

from connectors.rest.calls import always, deliver
from crossdock.connectors.http.refusals import RejectedError, WebPageError
from crossdock.errors import CrossdockError, InDoubtError, TransientError
from support.scripted import Answer

HTML = b"<html><h1>Blocked</h1></html>"


def verdict(api, answer, action="create", payload=None, **execution):
    api.script = always(answer)
    try:
        deliver(action, api.profile(), payload, update="PUT /things/{sku}", find=None, **execution)
    except CrossdockError as error:
        return type(error)
    return None


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        *((status, {}, InDoubtError) for status in (500, 501, 502, 504, 507, 520, 524)),
        (503, HTML, TransientError),
        *((status, HTML, WebPageError) for status in (400, 403, 404)),
        (202, HTML, InDoubtError),
        (200, {"success": False, "message": "Blocked"}, RejectedError),
        (200, {"Success": "false"}, RejectedError),
        (200, {"ok": 0}, RejectedError),
        (200, {"status": "ERROR"}, RejectedError),
        (200, {"result": {"is_success": False}}, RejectedError),
        (200, [{"success": False}], RejectedError),
        (200, {"errors": [{"message": "Blocked"}]}, RejectedError),
        (200, {"id": 7, "success": False}, InDoubtError),
        (201, {"errors": ["no picture"]}, InDoubtError),
        (200, {"data": {"thing": {"id": 7}}, "errors": ["no picture"]}, InDoubtError),
        (200, {"success": True, "errors": ["no picture"]}, None),
        (200, {"error": {"code": 0, "message": "Done"}, "errors": []}, None),
        (200, {"id": 7, "status": "failed"}, None),
    ],
)
def test_a_create_is_done_refused_not_begun_or_in_doubt(api, status, body, expected):
    assert verdict(api, Answer(status, body)) is expected


def test_an_update_is_refused_by_a_false_flag_unless_that_is_its_own_field(api):
    answer = Answer(200, {"id": 7, "success": False})
    assert verdict(api, answer, "update") is RejectedError
    assert verdict(api, answer, "update", {"sku": "A1", "success": False}) is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"head": {"code": "0"}, "error": "a warning"}, None),
        ({"head": {"code": 17}}, RejectedError),
        ({}, InDoubtError),
    ],
)
def test_the_mapping_can_say_what_a_success_looks_like(api, body, expected):
    assert verdict(api, Answer(200, body), success={"head.code": [0, 1]}) is expected
