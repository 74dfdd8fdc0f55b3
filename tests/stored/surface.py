"""All that a user's script can lean on: routes, parameters, JSON keys, event fields, and the values of enums."""

from collections import defaultdict

from rankscope_api.app import api_app
from rankscope_api.auth import Access
from rankscope_schemas.events import EVENT_TYPES, OBSERVATION_TYPES, Event
from tests.access.callers import route_table

MODELS = {"envelope": Event, **EVENT_TYPES, **OBSERVATION_TYPES}


def openapi():
    return api_app(None, [], Access()).openapi()


def surface():
    """Names by their place. No model's name is in it, since that may change with no harm done."""
    found, document = defaultdict(set), openapi()
    for method, path in route_table():
        found[path].add(method)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            for parameter in operation.get("parameters", []):
                found[f"{route} {parameter['in']}"].add(parameter["name"])
                _walk(found, f"{route} {parameter['in']} {parameter['name']}", parameter["schema"], document)
            answers = {status: one for status, one in operation["responses"].items() if status.startswith("2")}
            for what, message in {"body": operation.get("requestBody", {}), **answers}.items():
                for media_type, content in message.get("content", {}).items():
                    found[f"{route} {what}"].add(media_type)
                    _walk(found, f"{route} {what} $", content.get("schema", {}), document)
    for name, model in MODELS.items():
        schema = model.model_json_schema()
        _walk(found, f"{name} $", schema, schema)
    return dict(found)


def _walk(found, place, schema, document, within=()):
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in within:
        target = document
        for step in reference.split("/")[1:]:
            target = target[step]
        _walk(found, place, target, document, (*within, reference))
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        _walk(found, place, choice, document, within)
    if values := schema.get("enum"):
        found[place].update(f"={value}".replace(" ", "_") for value in values)
    properties = schema.get("properties", {})
    if kind := properties.get("kind", {}).get("const"):
        place = f"{place}({kind})"
    for name, inner in properties.items():
        found[place].add(name)
        _walk(found, f"{place}.{name}", inner, document, within)
    for inner in (schema.get("items"), schema.get("additionalProperties"), *schema.get("prefixItems", ())):
        _walk(found, f"{place}[]", inner, document, within)


def as_text(names_by_place):
    """One line for each set of names, since many places hold the same."""
    places = defaultdict(list)
    for place, names in sorted(names_by_place.items()):
        places[" ".join(sorted(names))].append(place)
    return "".join(f"{' | '.join(its_places)}: {names}\n" for names, its_places in places.items())


def from_text(text):
    lines = (line.split(": ") for line in text.splitlines())
    return {place: set(names.split()) for places, names in lines for place in places.split(" | ")}
