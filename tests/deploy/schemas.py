"""Prints what is wrong with the objects on standard input. tools.schema_faults runs it."""

import json
import sys
from importlib import import_module

from pydantic import ValidationError

MODELS = {
    "v1": "kubernetes.core.v1",
    "apps/v1": "kubernetes.apps.v1",
    "policy/v1": "kubernetes.policy.v1",
    "keda.sh/v1alpha1": "keda.v1alpha1",
    "monitoring.coreos.com/v1": "prometheus_operator.v1",
}


if __name__ == "__main__":
    for each in json.load(sys.stdin):
        model = getattr(import_module(f"cloudcoil.models.{MODELS[each['apiVersion']]}"), each["kind"])
        try:
            model.model_validate_json(json.dumps(each), strict=True, extra="forbid")
        except ValidationError as error:
            for fault in error.errors():
                print(f"{each['kind']} {'.'.join(map(str, fault['loc']))}: {fault['msg']}")
