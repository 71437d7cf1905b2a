"""Each parser, with the errors that it may raise. `search.py` has the properties that all of them must keep."""

import contextlib
import json
import logging
import tempfile
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import structlog
from hypothesis import strategies as st

from surefoot import ToolError, find_unsupported
from surefoot.agents.calendar import document, phrases
from surefoot.agents.common import log_lines
from surefoot.agents.incident import sources as metrics
from surefoot.agents.research import facts
from surefoot.authoring import docstrings
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.client import recurrence
from surefoot.core import durations, file_formats, filters, masking, numerals, schema_dialects, signals
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.core.model import Reply, ToolSpec
from surefoot.environment import redaction, retry_after, user_files
from surefoot.gateway import client_files
from surefoot.mcp import templates
from surefoot.memory import terms
from surefoot.models import adapter, decoding, grammar, json_mode, schemas
from surefoot.runtime.agent_files.building import Files
from surefoot.storage.database import urls
from surefoot.storage.rate_limits.limit import limit_of
from surefoot.toolkits import http_text, sql_parser
from surefoot.toolkits.tables import values
from surefoot.toolkits.tables.reading import parse_table
from surefoot.toolkits.tables.shapes import TableError
from surefoot.web import access_file
from tests.fuzz.search import Target

TARGETS: dict[str, Target] = {}
FOLDER = tempfile.TemporaryDirectory()
JSON = '{|}|[|]|"|:|,|null|true|-1|1.5|"a"|\\u|\\ud800|{"a":|```|```json'
YAML = "- |: |\n  |{|}|[|]|&a |*a|<<: |!!|#|? |>|~|---|${|${A}|${A:-|null|no|0x|1_0|1:30|.inf"
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
logging.disable()


def target(*samples, pieces, raises=(), values=None):
    """`pieces` are separated by `|`."""

    def register(parse):
        TARGETS[parse.__name__] = Target(parse, raises, samples, pieces.split("|"), values)

    return register


def json_with(keys, words=""):
    """JSON whose objects have these keys, with values of any type."""
    scalars = st.sampled_from([None, True, False, 0, -1, 1.5, 10**30, "", "a", *words.split()])
    key = st.sampled_from(keys.split())
    value = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(key, inner), max_leaves=8)
    return st.dictionaries(key, value, max_size=4).map(json.dumps)


def object_in(text):
    with contextlib.suppress(ValueError):
        if isinstance(found := decoding.loads(text), dict):
            return found
    return {}


def raw(text):
    """Bytes that need not be UTF-8."""
    return text.encode("latin-1" if max(text, default="") <= "\xff" else "utf-8")


def saved(name, text):
    path = Path(FOLDER.name, name)
    path.write_bytes(raw(text))
    return str(path)


@target("1h30m", "2 w", pieces="w|d|h|m|s|1|9999999")
def duration(text):
    if found := durations.read_duration(text):
        spelled = durations.format_duration(int(found.total_seconds()))
        assert found.days > 10**7 or durations.read_duration(spelled) == found


@target("10/s", "1 / 5 min", pieces="/|s|day|1|100000", raises=(DefinitionError,))
def rate(text):
    assert limit_of("tool", text, None).period > 0


@target("0 9 * * MON-FRI", "@daily", pieces="*|*/5|1-5|@|#|MON", raises=(SurefootError,))
def cron(text):
    recurrence.by_cron(text, "UTC")


@target("2026-03-07T15:30:00+01:00", "2026-W10-6", "3d", pieces="T|Z|+|W|0001|9999|w", raises=(ValueError,))
def time_filter(text):
    assert filters.parse_time(text, whole_day=True).tzinfo


@target("120", "Wed, 21 Oct 2026 07:28:00 GMT", pieces="GMT|+9999|Oct|inf|e|_|99999")
def retry_after_header(text):
    assert 0 <= (retry_after.retry_after({"Retry-After": text}) or 0) <= retry_after.LONGEST_WAIT


NUMBERS = "零|一|两|五|十|百|千|万|亿|点|多|块|毛|分|元|百分之|3|1.5|,000"
NUMBERS += "|one |twenty-|hundred |million |and |a |half |point |zero "
IN_WORDS = ("一万零二元五角", "百分之十二点五", "1亿2000万", "two and a half million", "twelve dollars and fifty cents")


@target(*IN_WORDS, pieces=NUMBERS)
def numbers_in_words(text):
    for numeral in numerals.find_numerals(text):
        assert 0 <= numeral.start < numeral.end <= len(text)
        assert numeral.precision >= 0


@target(
    *IN_WORDS,
    'INV-1042 is $1,234.50 (12%), due 2026-03-07 at 3:30 pm: "pay [it] now...".',
    pieces=f"{NUMBERS}|[|]|「|a1|a-|@|%|k|pm|1.|1:",
)
def evidence(text):
    find_unsupported(text, [text])
    find_unsupported(text, ["a1 7"])


@target("(120 - 100) / 100", pieces="+|*|/|**|)|1|100|1e308|j|_")
def formula(text):
    find_unsupported("20%", [120], [("20%", text)])


@target("key hunter2-x, or hunt…", pieces="hunter2-x|hunt|hunt…|h|…|[hidden]")
def secret_masking(text):
    assert "hunter2-x" not in masking.hide_values(text, ["hunter2-x"])
    assert text.startswith(masking.without_partial_secret(text, ["hunter2-x"]))


@target("GET https://u:p@host/a?token=x Bearer abc", pieces="://|@|a|?|&|=|token=|Bearer |password")
def error_redaction(text):
    redaction.redact(text)


DECISIONS = json_with("tool arguments answer reason a", "refund {} {")


@target(
    '```json\n{"tool": "refund", "arguments": {"a": [1]}}\n```', '{"answer": "a\\n"}', pieces=JSON, values=DECISIONS
)
def model_json(text):
    for reply in (Reply(calls=[decoding.proposed_call("refund", text)]), json_mode.read_decision(Reply(text=text))):
        adapter.stored_reply(reply, reply.usage, SimpleNamespace(secrets=[])).model_dump_json()
    json_mode.answer_so_far(text)


@target('<think>a "</think>"</think>b', pieces="<think>|</think>|`|<")
def reasoning(text):
    decoding.split_reasoning(text)
    decoding.text_so_far(text, in_reasoning=False)


SIGNAL_FIELDS = " ".join({name: 0 for kind in signals.SIGNALS.values() for name in kind.model_fields})


@target(*(kind.example for kind in signals.SIGNALS.values()), pieces=JSON, values=json_with(SIGNAL_FIELDS, "a1 1h"))
def signal(text):
    for name in signals.SIGNALS:
        signals.read_signal(name, [raw(text)]).model_dump_json()


KEYWORDS = (
    "type properties items prefixItems additionalItems additionalProperties required $ref $defs definitions anyOf "
)
KEYWORDS += (
    "oneOf allOf enum const nullable default description exclusiveMinimum minimum dependencies writeOnly $schema a"
)
SCHEMAS = json_with(KEYWORDS, "object array STRING integer null # #/$defs/a #/definitions/a #/properties/a")
SCHEMA = '{"type": "object", "properties": {"a": {"$ref": "#/definitions/a"}}, "definitions": {"a": {"items": [{}]}}}'


@target(SCHEMA, pieces=JSON, values=SCHEMAS, raises=(DefinitionError,))
def schema_dialect(text):
    schema = object_in(text)
    SchemaSignature("tool", "", schema)
    masking.secret_paths(schema_dialects.as_draft_2020(schema))
    tool = ToolSpec(name="tool", description="", parameters=schemas.normalised(schema))
    schemas.inlined(tool.parameters)
    grammar.decision_schema([tool])
    json_mode.tool_line(tool)


@target(
    "WITH a AS (SELECT 1) SELECT count(*), 'x' FROM a JOIN b ON a.id = b.id WHERE c IN (:c) -- note",
    pieces="SELECT |)|;|/*|*/|$$|::|:c|?|NOT |CASE |[|+1|INTO |UNION |x'|E'|{|@|INTERVAL |->",
    raises=(ToolError,),
)
def sql(text):
    for flavour in ("sqlite", "postgres"):
        sql_parser.parse(text, flavour, ["c"] if ":c" in text else [])


@target(
    'Sales\n\nday,amount,note\n2026-01-02,"1,234.50",a\n2026-01-03,(7),b\nTotal,1227.50,\n',
    "a;b\n1,5;20240131\n2,5;45000\n",
    "| a | b |\n|---|---|\n| 1 | 2% |\n",
    '[{"a": 1, "b": {"c": "2026-01-02"}}, {"a": 1e3}]',
    '{"a": 1}\n{"a": null}\n',
    pieces=f"{JSON}|;|a,|1,2\n|Total|%|$|e9|sep=|\xff\xfe|PK\x03\x04",
    raises=(TableError,),
)
def table(text):
    parse_table(raw(text))


@target(
    "$1,234.50",
    "(1.234,5 €)",
    "1.5万",
    "7 Mar 2026 3:30 pm",
    "2026-03-07T15:30+01:00",
    "2026年3月7日",
    pieces="e|%|$|)|T|Z|+|1|年|Mar|0001|9999",
)
def table_value(text):
    values.is_identifier(text)
    values.spelled_number(text)
    values.spelled_date(text)


@target(
    "name: shop\ninstructions: |\n  Help.\nmodel: openai:gpt\nbudget: {steps: 5}\n"
    "mcp:\n  git:\n    command: [git-server, '${HOME:-b}']\n    tools:\n      log: {risk: low, timeout: 5}\n",
    pieces=YAML,
    raises=(DefinitionError,),
)
def agent_file(text):
    Files(lambda folder, name: None).agent(saved("agent.yaml", text))


@target(
    "tokens:\n  - name: ann\n    token: 0123456789abcdef0123456789abcdef\n    rights: [view]\n",
    pieces=YAML,
    raises=(SurefootError,),
)
def access(text):
    access_file.parse(raw(text))


SERVERS = json_with(
    "command args env url type headers cwd disabled enabled transport timeout", "git http stdio ${A} ${"
)


@target(
    '{"mcpServers": {"git": {"command": "git-server", "args": ["${HOME:-a}"], "env": {"A": "b"}}}}',
    '{"servers": {"web": {"type": "http", "url": "http://127.0.0.1:1/mcp"},}} // note',
    pieces=f"{JSON}|${{|${{env:|/*|//",
    values=SERVERS.map('{{"mcpServers": {{"a": {}}}}}'.format),
    raises=(DefinitionError,),
)
def client_file(text):
    """This only builds the guard. No server is started or contacted."""
    client_files.guard_from(saved("mcp.json", text), None)


@target("id $arguments.id and ${result.a.0}", pieces="$|${|}|$$|arguments|result|a", raises=(templates.MissingValue,))
def hook_template(text):
    templates.references(text)
    templates.render(text, {"arguments": {"id": 7}, "result": {"a": [1]}})


@target(
    "Every Monday and Friday from 9:30 to 11 am for 45 minutes, until 8 January 2027",
    "next week, 2026-02-28, the day after tomorrow at noon, in 3 days, March 3rd",
    pieces="monday |next |every |until |at |to |in |pm|feb |31 |0000|9999|days |weeks |hours |1|th",
)
def calendar_phrase(text):
    phrases.day_in(text, date(2026, 12, 31))
    phrases.days_in(text, date(2026, 12, 31))
    phrases.hours_in(text)
    phrases.minutes_in(text)
    phrases.commitment_in(text)


@target(
    "BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:a\r\nSUMMARY:b\r\n c\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n",
    pieces="BEGIN:VEVENT\r\n|END:VEVENT\r\n|BEGIN:VALARM\r\n|\r\n |UID|;|\xff\xfe",
    raises=(ToolError,),
)
def calendar_file(text):
    calendar = document.Document(raw(text), "a.ics")
    calendar.series()
    assert bytes(calendar) == raw(text)


@target(
    '<html><meta charset="gbk"><table><tr><td><a href="/a">b</a></table><script>c</script>',
    pieces="<|>|<a |<p>|</p>|<td>|<!--|<![|&#|href=|//[|charset=|<meta |\xff\xfe",
    raises=(ToolError,),
)
def web_page(text):
    http_text.readable(raw(text), "text/html", "http://shop.test/")


@target("a,b\n", "\xff\xfea\0", pieces="\xff\xfe|\xfe\xff|\xef\xbb\xbf|\xd8|a\0", raises=(user_files.NotText,))
def text_encoding(text):
    user_files.decode(raw(text))


@target(
    "GIF89a\x01\0\x01\0",
    "\xff\xd8\xff\xc0\0\x11\x08\0\x01\0\x01",
    "RIFF\0\0\0\0WEBPVP8X" + "\0" * 14,
    "%PDF-1.7 /Type /Page /ObjStm stream\nx",
    pieces="\xff|\xc0|VP8L|VP8 |/ObjStm |/Type|stream\n",
)
def attachment(text):
    if file_formats.problem_with(raw(text)) is None:
        assert file_formats.tokens_of(raw(text)) > 0


@target(
    "postgresql://u:p@host:5432/db?sslmode=require",
    "sqlite:///a.db",
    pieces="@|?|&|=|%|[|]|+|port=",
    raises=(SurefootError,),
)
def database_url(text):
    url = urls.parse(text)
    urls.address(url)
    urls.passwords(url)


@target(
    "Pay.\n\nArgs:\n    a (int): One.\n\n:param b: Two.\n\nParameters\n----------\nc : int\n    Three.",
    pieces="Args:\n|:param |a|    |)|---",
)
def docstring(text):
    docstrings.argument_docs(text)
    docstrings.description_of(text, {"a": {"description": "One."}}, ["b"])


@target("Approving INV-1042 绿茶 café", pieces="a|a1|a-|的|y|_")
def search_terms(text):
    terms.of_memory(text)
    terms.of_query(text)


@target('2026-01-02 ERROR failed password=abc "token": "x" at 10.0.0.1\n', pieces="ERROR |a|=|token|@|://|Bearer |1")
def log_line(text):
    log_lines.grouped("app", log_lines.error_lines(text))


@target('# TYPE up gauge\nup{job="a"} 1\n', pieces="{|}|=|#|a|+Inf|up 1\n", raises=(ToolError,))
def metrics_page(text):
    metrics.parsed(text)


@target("Annual report\nYear 2024 2025\nRevenue $1,200 $1,400 million\n", pieces="Revenue |2025 |$|1|%|)|a")
def research_source(text):
    facts.source_of("a.txt", text, "What was the revenue?", financial=True)
