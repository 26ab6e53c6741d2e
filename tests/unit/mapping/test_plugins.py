import sys

import pytest

from crossdock.errors import PermanentError
from unit.mapping.plans import evaluated, item_plan, problems, transformed

MODULE = '''
from pydantic import field_validator

from crossdock.mapping.transformers import Transformer


class Mask(Transformer):
    """Hides all but the last characters."""

    keep_last: int = 2

    def apply(self, value, conventions):
        if len(value) <= self.keep_last:
            raise ValueError("nothing would be hidden")
        return value[-self.keep_last :].rjust(len(value), "*")


class Halve(Transformer):
    def apply(self, value, conventions):
        return value / 2


class Fussy(Halve):
    level: int = 1

    @field_validator("level")
    @classmethod
    def crash(cls, level):
        raise KeyError(level)
'''

ENTRY_POINTS = """
[crossdock.transformers]
mask = acme_transformers:Mask
halve = acme_transformers:Halve
fussy = acme_transformers:Fussy
trim = acme_transformers:Mask
lost = acme_nowhere:Lost
stranger = acme_transformers:field_validator
"""


@pytest.fixture(autouse=True)
def installed_package(tmp_path, monkeypatch):
    (tmp_path / "acme_transformers.py").write_text(MODULE)
    info = tmp_path / "acme_transformers-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-transformers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("acme_transformers", None)


def test_another_package_adds_a_transformer_that_is_also_a_filter():
    assert transformed("123456", "mask", keepLast=3) == "***456"
    assert evaluated("card | mask(1)", {"card": "123"}) == "**3"


def test_a_plug_ins_name_and_options_are_checked_like_any_other():
    assert 'Did you mean "mask"?' in problems(transformed, "", "maks")[0]
    assert 'Did you mean "keepLast"?' in problems(transformed, "", "mask", keeplast=1)[0]


def test_a_plug_in_cannot_replace_a_built_in_transformer():
    assert transformed(" abc ", "trim") == "abc"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mask", "12", '"12" was refused by Mask: nothing would be hidden'),
        ("mask", 5, "5 made Mask fail with TypeError"),
        ("halve", 5, "2.5 is not a JSON value"),
    ],
)
def test_whatever_goes_wrong_in_a_plug_in_fails_only_the_record(name, value, message):
    with pytest.raises(PermanentError, match=f"^out: {message}"):
        transformed(value, name)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"from": "v", "transform": "lost"}, "No module named 'acme_nowhere'"),
        ({"expr": "v | lost"}, "No module named 'acme_nowhere'"),
        ({"from": "v", "transform": "stranger"}, "not a subclass of Transformer"),
        ({"from": "v", "transform": "fussy", "options": {"level": 2}}, "Fussy failed to check its options"),
    ],
)
def test_a_broken_plug_in_is_a_problem_only_for_the_mapping_that_names_it(rule, reason):
    [problem] = problems(item_plan, {"description": rule})
    assert reason in problem
    assert transformed("abc", "mask") == "*bc"
