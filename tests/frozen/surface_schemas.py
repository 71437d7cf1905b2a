"""Facts about JSON, from its schema. They go by path, so the names of classes and definitions are free to change."""

import json

from pydantic.json_schema import GenerateJsonSchema


class _Lenient(GenerateJsonSchema):
    """A suite's fields can hold functions."""

    ignored_warning_kinds = frozenset({"skipped-choice", "non-serializable-default"})

    def handle_invalid_for_json_schema(self, schema, error_info):
        return {}


def read(thing, model):
    """What Surefoot accepts."""
    schema = model.model_json_schema(schema_generator=_Lenient)
    return walk(thing, schema, schema, given=False)


def written(thing, model):
    """What Surefoot gives."""
    schema = model.model_json_schema(mode="serialization", schema_generator=_Lenient)
    return walk(thing, schema, schema, given=True)


def walk(thing, schema, root, *, given, path="", within=()):
    here, forms = f"{thing} {path}".strip(), list(_forms(schema, root, within))
    types = sorted({kind for form, _ in forms for kind in _types(form)})
    # What is accepted may widen. What is given may not, or a reader would meet a null that it never had.
    yield from [(here, f"is {' or '.join(types)}")] if given else ((here, f"accepts {kind}") for kind in types)
    if not given and isinstance(schema, dict) and schema.get("default") is not None:
        yield here, f"defaults to {json.dumps(schema['default'], sort_keys=True)}"
    for form, seen in forms:
        for value in form.get("enum", [form["const"]] if "const" in form else []):
            yield here, f"may be {json.dumps(value)}"
        yield from ((here, f"requires {name}") for name in form.get("required", []) if not given)
        parts = {f".{name}": part for name, part in form.get("properties", {}).items()}
        rest = {"[]": form.get("items"), ".*": form.get("additionalProperties")}
        for step, part in (parts | {step: part for step, part in rest.items() if part and part is not True}).items():
            yield from walk(thing, part, root, given=given, path=path + step, within=seen)


def _forms(schema, root, within):
    if not isinstance(schema, dict):
        yield {}, within
    elif reference := schema.get("$ref"):
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        yield from [({}, within)] if reference in within else _forms(target, root, (*within, reference))
    elif choices := [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, [])]:
        for choice in choices:
            yield from _forms(choice, root, within)
        if "properties" in schema:
            yield schema, within
    else:
        yield schema, within


def _types(form):
    kind = form.get("type", "anything")
    return [kind] if isinstance(kind, str) else kind
