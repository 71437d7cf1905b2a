"""The Python reference: one page for each public module."""

import re

import griffe
from griffe import ParameterKind as Kind

from tests.docs.reference.markdown import UNDESCRIBED, anchor, code, prose, table
from tests.docs.reference.source import docstring, page_of
from tests.frozen.surface_python import HANDED, MADE_FOR_USERS

_STARS = {Kind.var_positional: "*", Kind.var_keyword: "**"}
_WIDTH = 90


def pages(source):
    found = {}
    index = ["# Python", "Each public name, under the module that you import it from. No other module is public."]
    for module, things in source.public.items():
        parts = [part for thing in things for part in _public(source, thing)]
        found[page_of(module)] = [f"# {module}", f"Import these names from `{module}`.", *parts]
        names = (f"[`{each.name}`]({page_of(module)}#{anchor(_heading(each))})" for each in things)
        index += [f"## {module}", ", ".join(names)]
    for path in HANDED.values():
        source.link(source.find(path))
    described = {}
    while waiting := [heading for heading in source.others if heading not in described]:
        described |= {heading: list(_class(source, source.others[heading], made=False)) for heading in waiting}
    others = [part for heading in sorted(described) for part in (f"## {heading}", *described[heading])]
    about = "Surefoot gives you objects of these types. You do not import or construct them."
    index += ["## Other types", "[The types that you are given, and do not import](other-types.md)."]
    return found | {"README.md": index, "other-types.md": ["# Other types", about, *others]}


def _heading(thing):
    return f"class {thing.name}" if thing.is_class else f"{thing.name}()" if thing.is_function else thing.name


def _public(source, thing):
    yield f"## {_heading(thing)}"
    yield "" if thing.docstring else UNDESCRIBED
    if thing.is_class:
        yield from _class(source, thing, made=not MADE_FOR_USERS.fullmatch(thing.path))
    else:
        yield from _function(source, thing) if thing.is_function else [prose(docstring(thing))]


def _class(source, kind, made):
    init = kind.all_members.get("__init__") if made else None
    init = init and (init.final_target if init.is_alias else init)
    yield _signature(source, init, kind.name) if init else ""
    errors = [str(base) for base in kind.bases if re.search("(Error|Exception)$", str(base))]
    yield from _described(kind)
    yield from _described(init) if init else ()
    yield f"It is a subclass of {' and '.join(map(code, errors))}." if errors else ""
    members = source.members(kind)
    # The signature already has each attribute that only stores a parameter.
    taken = {each.name for each in init.parameters} if init else ()
    fields = [each for each in members if each.is_attribute and (each.docstring or each.name not in taken)]
    rows = [(source.field_row(each), _default(each) if made and not init else "") for each in fields]
    yield table(("Field", "Type", "Default", "Meaning"), [(*row[:2], default, row[2]) for row, default in rows])
    for method in members:
        if method.is_function and (method.docstring or _needs_docstring(kind)):
            yield f"### {kind.name}.{method.name}()"
            yield "" if method.docstring else UNDESCRIBED
            yield from _function(source, method)
    if (called := kind.members.get("__call__")) and kind.path in HANDED.values():
        yield _signature(source, called, "__call__")


def _needs_docstring(kind):
    """The methods of a subclass are a record's own helpers, or are described by the class that declares them."""
    return not kind.bases and kind.name != "ScriptedModel"


def _default(field):
    value = field.value
    if isinstance(value, griffe.ExprCall) and value.canonical_name in ("Field", "field"):
        given = [
            getattr(each, "value", each) for each in value.arguments if getattr(each, "name", "default") == "default"
        ]
        value = given[0] if given else None
    return code(str(value or "").replace("'", '"'))


def _function(source, function):
    yield _signature(source, function, function.name)
    yield from _described(function)
    named = []
    source.type(function.returns, named)
    yield f"Returns {source.linked_type(function.returns)}." if named else ""


def _described(thing):
    sections = griffe.parse_google(thing.docstring, warnings=False) if thing.docstring else []
    for section in sections:
        if isinstance(section, griffe.DocstringSectionParameters):
            yield table(
                ("Parameter", "Meaning"), [(code(each.name), prose(each.description)) for each in section.value]
            )
        else:
            yield prose(section.value)


def _signature(source, function, name):
    shown, starred = [], False
    for each in function.parameters:
        if each.name in ("self", "cls") or each.name[0] == "_":
            continue
        options = _unpacked(source, each)
        if (options or each.kind is Kind.keyword_only) and not starred:
            shown.append("*")
        starred = starred or bool(options) or each.kind in (Kind.keyword_only, Kind.var_positional)
        default = f" = {each.default}".replace("'", '"') if each.default and each.kind not in _STARS else ""
        shown += options or [f"{_STARS.get(each.kind, '')}{each.name}: {source.type(each.annotation)}{default}"]
    head = f"{'async ' * ('async' in function.labels)}{'class' if function.name == '__init__' else 'def'} {name}("
    tail = ")" if function.name == "__init__" else f") -> {source.type(function.returns)}"
    line = f"{head}{', '.join(shown)}{tail}"
    lines = [line] if len(line) <= _WIDTH else [head, *(f"    {each}," for each in shown), tail]
    decorators = [f"@{each.value}" for each in function.decorators]
    # `py` is highlighted as Python, and the tests do not run it as an example.
    return "\n".join(["```py", *decorators, *lines, "```"])


def _unpacked(source, parameter):
    """The keys of a `**options: Unpack[Options]`, as keyword parameters."""
    named = []
    if not source.type(parameter.annotation, named).startswith("Unpack["):
        return []
    return [f"{each.name}: {source.type(each.annotation)} = ..." for each in source.members(named[0])]
