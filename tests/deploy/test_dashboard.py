"""The dashboard against Grafana's own models. test_running.py gives its queries to a real Prometheus."""

import json
from itertools import product

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.tools import dashboard


def unknown(document):
    """The paths in it that are lost on the way through the models."""
    register_default_plugins()
    return lost(document, json.loads(JSONEncoder().encode(Dashboard.from_json(document))))


def lost(given, kept, path=""):
    if isinstance(given, dict):
        return [it for key in given for it in lost(given[key], (kept or {}).get(key), f"{path}.{key}")]
    if isinstance(given, list):
        return [it for pair in zip(given, kept or [], strict=True) for it in lost(*pair, path)]
    return [] if given == kept else [path]


def test_grafana_knows_every_key():
    assert unknown(dashboard()) == []


def test_a_misspelt_key_is_noticed():
    misspelt = json.dumps(dashboard()).replace("colorMode", "colourMode").replace("legendFormat", "legend")
    assert set(unknown(json.loads(misspelt))) == {".panels.options.colourMode", ".panels.targets.legend"}


def test_panels_have_ids_of_their_own_and_do_not_overlap():
    panels = dashboard()["panels"]
    places = [panel["gridPos"] for panel in panels]
    cells = [
        it for at in places for it in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert len(cells) == len(set(cells))
    assert len({panel["id"] for panel in panels}) == len(panels)
