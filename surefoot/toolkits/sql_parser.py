"""The first of the two read-only layers: it parses a statement, and refuses any that could write."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from surefoot.authoring.outcomes import ToolError

Flavour = Literal["sqlite", "postgres"]

MAX_CHARACTERS = 20_000
_OPENINGS = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN)
_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock)
_SIDE_EFFECTS = re.compile(
    r"load_extension|readfile|writefile|fts3_tokenizer|nextval|setval|setseed|set_config|loread|lowrite|ts_stat"
    r"|lo_(import|export|creat|create|unlink|open|get|put|from_bytea|truncate\d*)|dblink\w*|(query|cursor)_to_xml\w*"
    r"|txid_current|pg_(notify|promote|switch_wal|reload_conf|rotate_logfile|export_snapshot|current_xact_id)"
    r"|pg_(terminate|cancel)_backend|pg_stat_(file|\w*reset\w*)|pg_replication_(origin_\w+|slot_advance)"
    r"|pg_(sleep|(try_)?advisory|read_|ls_|file_|log_|logical_|create_|drop_|copy_|backup_|wal_replay_)\w*"
)


@dataclass(frozen=True)
class Statement:
    text: str
    """The statement without a final semicolon. On PostgreSQL, each `:name` is replaced by `$1`, `$2` and so on."""
    parameters: tuple[str, ...] = ()
    called: frozenset[str] = frozenset()
    """Every name that could be a function's."""


def parse(text: str, flavour: Flavour, given: Collection[str] = ()) -> Statement:
    """The statement, if it is one query that changes nothing and has a value in `given` for each parameter."""
    if len(text) > MAX_CHARACTERS:
        raise ToolError(f"The statement has {len(text)} characters, and the limit is {MAX_CHARACTERS}. Shorten it.")
    if re.search("[\0\ud800-\udfff]", text):
        raise ToolError("The statement holds a NUL or a broken character. Remove it.")
    if re.search(r'\b[Uu]&"', text):
        raise ToolError('A name written as U&"..." cannot be checked. Write it in plain letters.')
    dialect, text = Dialect.get_or_raise(flavour), text.lstrip("\ufeff")
    try:
        tokens = _one_statement(dialect.tokenize(text))
        tree = dialect.parser().parse(tokens, text)[0]
    except ParseError as error:
        where = "".join(f" near {each['highlight']!r} on line {each['line']}" for each in error.errors[:1])
        raise ToolError(f"The statement could not be read{where}. Check its syntax.") from None
    except (SqlglotError, RecursionError):
        raise ToolError("The statement could not be read. Close its quotes and comments, or nest it less.") from None
    if found := tree and tree.find(*_WRITES):
        raise _not_allowed({"into": "SELECT INTO", "lock": "A locking clause"}.get(found.key, found.key.upper()))
    if not isinstance(tree, exp.Query | exp.Values):
        raise _not_allowed("This statement")
    called = _called(tokens)
    for name in sorted(filter(_SIDE_EFFECTS.fullmatch, called)):
        raise _not_allowed(f"The function {name}")
    wanted = _parameters(tree, given)
    body = text[: tokens[-1].end + 1]
    return Statement(_numbered(body, tokens, wanted) if flavour == "postgres" else body, wanted, called)


def _one_statement(tokens: list[Token]) -> list[Token]:
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise ToolError("Send exactly one statement at a time.")
    if tokens[0].token_type not in _OPENINGS:
        raise _not_allowed(tokens[0].text.upper()[:30])
    return tokens


def _called(tokens: list[Token]) -> frozenset[str]:
    """Reads tokens, because sqlglot's tree renames the functions that it knows. PostgreSQL reads `x.f` as `f(x)`."""
    names = set()
    for before, after in pairwise(tokens):
        if after.token_type is TokenType.L_PAREN:
            names.add(before.text.lower())
        if before.token_type is TokenType.DOT:
            names.add(after.text.lower())
    return frozenset(names)


def _parameters(tree: exp.Expr, given: Collection[str]) -> tuple[str, ...]:
    found = list(tree.find_all(exp.Placeholder, exp.Parameter))
    if any(isinstance(each, exp.Parameter) or not isinstance(each.this, str) for each in found):
        raise ToolError("Write each parameter as :name, and give its value under that name.")
    wanted = {each.name for each in found}
    if missing := wanted - set(given):
        raise ToolError(f"The statement needs a value for: {', '.join(sorted(missing))}. Add it to the parameters.")
    if unused := set(given) - wanted:
        raise ToolError(f"The statement does not use: {', '.join(sorted(unused))}. Write each as :name, unquoted.")
    return tuple(sorted(wanted))


def _numbered(text: str, tokens: list[Token], names: tuple[str, ...]) -> str:
    for colon, name in reversed(list(pairwise(tokens))):
        if colon.token_type is TokenType.COLON and name.text in names:
            text = f"{text[: colon.start]} ${names.index(name.text) + 1} {text[name.end + 1 :]}"
    return text


def _not_allowed(what: str) -> ToolError:
    return ToolError(f"{what} is not allowed: this database is read-only. Send one SELECT that changes nothing.")
