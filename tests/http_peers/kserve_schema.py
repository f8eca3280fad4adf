"""Run by the interpreter that has KServe. Prints each field of a ServingRuntime that is wrong.

The classes of KServe's and Kubernetes' packages are generated from their schemas.
"""

import json
import re
import sys

import kserve
import kubernetes

PLAIN = {"str": str, "int": int, "bool": bool}


def check(value, kind, path):
    if items := re.fullmatch(r"[Ll]ist\[(.*)\]", kind):
        fits = isinstance(value, list)
        for index, item in enumerate(value if fits else []):
            check(item, items[1], f"{path}[{index}]")
    elif entries := re.fullmatch(r"[Dd]ict.str, (.*).", kind):
        fits = isinstance(value, dict)
        for key, entry in value.items() if fits else []:
            check(entry, entries[1], f"{path}.{key}")
    elif kind in PLAIN:
        fits = type(value) is PLAIN[kind]
    elif not re.match(r"V\d", kind):  # Kubernetes' IntOrString.
        fits = type(value) in (int, str)
    else:
        schema = getattr(kserve.models, kind, None) or getattr(kubernetes.client, kind)
        kinds = {key: schema.openapi_types[name] for name, key in schema.attribute_map.items()}
        fits = isinstance(value, dict) and value.keys() <= kinds.keys()
        for key, field in value.items() if fits else []:
            check(field, kinds[key], f"{path}.{key}")
    if not fits:
        print(f"{path} is no {kind}")


check(json.loads(sys.argv[1]), "V1alpha1ServingRuntime", "")
