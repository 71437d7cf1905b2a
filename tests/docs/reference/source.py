"""The source as Griffe reads it: docstrings, fields, and types with their aliases written out."""

import re
from importlib import import_module

import griffe

from tests.docs.pages import ROOT
from tests.docs.reference.markdown import anchor, code, prose
from tests.frozen.surface_python import MODULES, NOT_PUBLIC


def page_of(module):
    return f"{module.rpartition('.')[2].replace('_', '-')}.md"


def docstring(thing):
    return thing.docstring.value if thing.docstring else ""


class Source:
    def __init__(self):
        self._package = griffe.load("surefoot", search_paths=[ROOT], allow_inspection=False)
        self.public = {
            module: [self.find(f"{module}.{name}") for name in sorted(self._exports(module), key=str.lower)]
            for module in (f"surefoot{suffix}" for suffix in MODULES)
        }
        self._pages = {thing.path: page_of(module) for module, things in self.public.items() for thing in things}
        self.others = {}
        """The classes that a page has named and that users do not import, by their headings."""

    def _exports(self, module):
        """Importing an agent framework takes seconds, so a module is imported only if it computes its `__all__`."""
        return (module != "surefoot" and self.find(module).exports) or import_module(module).__all__

    def find(self, path):
        thing = self._package[path.removeprefix("surefoot.")]
        return thing.final_target if thing.is_alias else thing

    def members(self, kind):
        """Its public members, with the inherited ones first."""
        found = {}
        for base in [*reversed(kind.mro()), kind]:
            found |= {name: each for name, each in base.members.items() if name[0] != "_" and name != "model_config"}
        return [each for name, each in found.items() if name not in NOT_PUBLIC.get(kind.name, ())]

    def type(self, annotation, named=None):
        """The annotation as text. Our classes that it names are appended to `named`."""
        if not isinstance(annotation, griffe.Expr):
            return (annotation or "").replace("'", '"')
        if isinstance(annotation, griffe.ExprSubscript) and annotation.canonical_name == "Annotated":
            return self.type(annotation.slice.elements[0], named)
        if not isinstance(annotation, griffe.ExprName | griffe.ExprAttribute):
            return "".join(self.type(part, named) for part in annotation.iterate(flat=False))
        if not annotation.canonical_path.startswith("surefoot.") or str(annotation).startswith("P."):
            return annotation.canonical_name
        thing = self.find(annotation.canonical_path)
        if thing.is_attribute and not isinstance(thing.value, griffe.ExprCall):
            return self.type(thing.value, named)
        if thing.is_class and named is not None:
            named.append(thing)
        return thing.name

    def link(self, kind, folder=""):
        if kind.path in self._pages:
            return f"{folder}{self._pages[kind.path]}#{anchor(f'class {kind.name}')}"
        taken = self.others.get(kind.name, kind) is not kind
        heading = f"{kind.name} ({kind.module.name})" if taken else kind.name
        self.others[heading] = kind
        return f"{folder}other-types.md#{anchor(heading)}"

    def linked_type(self, annotation, folder=""):
        named = []
        text = code(
            re.sub(r"Literal\[(.*?)\]", lambda found: found[1].replace(", ", " | "), self.type(annotation, named))
        )
        links = [self.link(kind, folder) for kind in named]
        return f"[{text}]({links[0]})" if links else text

    def field_row(self, field, folder=""):
        return code(field.name), self.linked_type(field.annotation, folder), prose(docstring(field))
