"""Checks on a toolkit's options, made when the toolkit is defined."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from surefoot.core.errors import DefinitionError

Strings = Annotated[list[str], Field(min_length=1)]


def validated(owner: str, option: str, value: object, kind: Any, remedy: str) -> Any:
    """The option's value as the type `kind`. The error leaves the value out, because it may hold a secret."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        keys = [key for key in problem["loc"][:1] if isinstance(value, dict) and key in value]
        place = " at ".join([option, *map(repr, keys)])
        raise DefinitionError(f"{owner} cannot use its {place}. {problem['msg']}. {remedy}") from None


def name_prefix(owner: str, prefix: object) -> str:
    """The start of each tool's name: nothing, or a word and an underscore."""
    word: str = validated(owner, "prefix", prefix, Annotated[str, Field(pattern=r"^[\w-]*$")], "Pass one word.")
    word = word.rstrip("_")
    return f"{word}_" if word else ""
