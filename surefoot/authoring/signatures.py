"""Builds the schemas of a tool's arguments and result from its function's types and docstring."""

import contextlib
import inspect
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, Field, TypeAdapter, create_model
from pydantic.errors import PydanticUserError

from surefoot.authoring.callables import bound_names, docstring_of, layers, signature_of
from surefoot.authoring.context import ToolContext
from surefoot.authoring.docstrings import argument_docs, description_of
from surefoot.core.base import Arguments, Json
from surefoot.core.errors import DefinitionError
from surefoot.core.model import DECISION_FIELD
from surefoot.core.schemas import schema_of


class Signature:
    """`names` are the tool's arguments, `takes` the function's parameters, and `offered` what hooks can take."""

    def __init__(self, owner: str, function: Callable[..., Any]) -> None:
        self._owner = owner
        hints = self._hints(function)
        doc = docstring_of(function)
        described = argument_docs(doc)
        parameters = signature_of(function).parameters
        self.names = [name for name in parameters if name != "ctx"]
        self.takes = list(parameters)
        self.offered = self.names
        self.required = [name for name in self.names if parameters[name].default is inspect.Parameter.empty]
        # Fields are named p0, p1, ... with an alias, because pydantic forbids names such as `json` and `_id`.
        self._fields: dict[str, Any] = {
            f"p{index}": self._field(parameters[name], hints, described.get(name))
            for index, name in enumerate(self.names)
        }
        self._subsets: dict[frozenset[str], TypeAdapter[Any]] = {}
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(create_model("Arguments", **self._fields))
            self.parameters: dict[str, Json] = schema_of(self.adapter) | {"additionalProperties": False}
        except PydanticUserError as error:
            raise DefinitionError(
                f"{owner} has a parameter whose type has no JSON form ({str(error).split('. ')[0].splitlines()[0]}). "
                "Use plain types, dataclasses or pydantic models, and reach connections through ctx.deps."
            ) from None
        self.description = description_of(doc, self.parameters["properties"], {"ctx", *bound_names(function)})
        self.returns: Any = hints.get("return", Any)
        self.result: TypeAdapter[Any] | None = None
        self.output: dict[str, Json] = {}
        self.returned: dict[str, Json] = {}
        """The schema of the result as the model sees it, with serialization aliases and computed fields."""
        if self.returns not in (Any, type(None)):
            # If pydantic does not know the return type, the result is still stored, but is not validated.
            with contextlib.suppress(PydanticUserError):
                adapter: TypeAdapter[Any] = TypeAdapter(self.returns)
                self.output, self.result = schema_of(adapter), adapter
                self.returned = schema_of(adapter, "serialization")

    def adapter_for(self, names: Collection[str]) -> TypeAdapter[Any]:
        """An adapter that validates only the named arguments, and ignores the others."""
        wanted = frozenset(f"p{index}" for index, name in enumerate(self.names) if name in names)
        if len(wanted) == len(self.names):
            return self.adapter
        if wanted not in self._subsets:
            fields = {key: field for key, field in self._fields.items() if key in wanted}
            self._subsets[wanted] = TypeAdapter(create_model("Arguments", **fields))
        return self._subsets[wanted]

    def values(self, parsed: BaseModel) -> Arguments:
        return {self.names[int(key.removeprefix("p"))]: value for key, value in parsed}

    def _field(self, parameter: inspect.Parameter, hints: dict[str, Any], description: str | None) -> tuple[Any, Any]:
        name, owner = parameter.name, self._owner
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise DefinitionError(f"{owner} takes {str(parameter)!r}. Give each argument a name of its own.")
        if name in ("result", DECISION_FIELD):
            raise DefinitionError(f"{owner} has a parameter named {name!r}, which is reserved. Rename it.")
        if name not in hints:
            raise DefinitionError(f"{owner} has no type for {name!r}. Annotate it, as in `{name}: str`.")
        if hints[name] is ToolContext:
            raise DefinitionError(f"{owner} takes a ToolContext as {name!r}. Name that parameter `ctx`.")
        extra = Field(alias=name, description=description) if description else Field(alias=name)
        return Annotated[hints[name], extra], ... if parameter.default is parameter.empty else parameter.default

    def _hints(self, function: Callable[..., Any]) -> dict[str, Any]:
        # Under `from __future__ import annotations`, a type defined in a function is found only in its caller's frame.
        frame = inspect.currentframe()
        assert frame
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("surefoot.authoring"):
            frame = frame.f_back
        signature, inner = signature_of(function), list(layers(function))
        written = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        written["return"] = signature.return_annotation
        # A decorator may have replaced the annotations of the function that it wraps.
        outermost = next((layer.__annotations__ for layer in inner if inspect.isfunction(layer)), {})
        written = {name: outermost.get(name, hint) for name, hint in written.items()}
        annotations = {name: hint for name, hint in written.items() if hint is not inspect.Parameter.empty}
        try:
            hints = get_type_hints(
                SimpleNamespace(__annotations__=annotations),
                {name: item for layer in inner for name, item in getattr(layer, "__globals__", {}).items()},
                {"ToolContext": ToolContext, **frame.f_locals},
                include_extras=True,
            )
        except (NameError, TypeError) as error:
            raise DefinitionError(
                f"{self._owner} has a type that cannot be found ({error}). Define or import it before the tool."
            ) from None
        ctx = hints.get("ctx", ToolContext)
        if ctx not in (ToolContext, ToolContext | None, Any):
            raise DefinitionError(f"{self._owner} has `ctx` of another type than ToolContext. That name is reserved.")
        return hints
