# ruff: noqa: RUF001
"""Tables as people save them read the same as clean ones, or name what is ambiguous."""

import io
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.toolkits.tables import TableError, TableOptions, parse_table, shapes, workbook

HEAD, ONE, TWO = "day,shop,amount\n", "2024-01-31,North,1234.5\n", "2024-02-01,South,-7\n"
CLEAN = HEAD + ONE + TWO
EXPECTED = {
    "day": [date(2024, 1, 31), date(2024, 2, 1)],
    "shop": ["North", "South"],
    "amount": [Decimal("1234.5"), -7],
}


def table(data, **reading):
    return parse_table(data.encode() if isinstance(data, str) else data, TableOptions(**reading))


def read(data, **reading):
    return {column.name: column.values for column in table(data, **reading).columns}


def column(*cells, name="x", **reading):
    return read(f"k;{name}\n" + "".join(f"a;{cell}\n" for cell in cells), **reading)[name]


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def book_of(*rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n", "\n\n")),
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        "sep=^\n" + CLEAN.replace(",", "^"),
        f"```csv\n{CLEAN}```\n",
        f"Sales report,,\n,,\n{CLEAN},,\nSource: the till\n",
        f"# Exported: 2024-02-02, by the till\n{CLEAN}",
        f"Account,12345\nPrinted,2024-02-02\nCurrency,EUR\nOwner,Us\n\n{CLEAN}",
        f"Details,,Values\n{CLEAN}",
        f"{HEAD},,EUR\n{ONE}{HEAD}{TWO}Total,,1227.5\n(2 rows)\n",
        f"{HEAD}{ONE},North total,1234.5\n{TWO},South total,-7\nGrand total,,1227.5\n",
        'Umsatz, Januar\nday;shop;amount\n31.01.2024;North;"1.234,50 €"\n01.02.2024;South;-7,00 €\n',
        'day,shop,amount\n1/31/24,North,"$1,234.50"\n2/1/24,South,($7.00)\n',
        '{"n": 2, "data": [{"day": "2024-01-31", "shop": "North", "amount": 1234.5},\n'
        '{"shop": "South", "amount": "-7", "day": "1 Feb 2024"},]} // done',
        '{"day": "2024-01-31", "shop": "North", "amount": 1234.5}\n\n'
        '{"day": "2024-02-01", "shop": "South", "amount": -7}',
        '[["day", "shop", "amount"], ["2024-01-31", "North", 1234.5], ["2024-02-01", "South", -7]]',
        '{"day": ["2024-01-31", "2024-02-01"], "shop": ["North", "South"], "amount": [1234.5, -7]}',
    ],
)
def test_reads_the_same_as_the_clean_file(data):
    assert read(data) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Müller", "Größe", "São João", "5 €", "l’été", "Ñandú", "Århus", "à", "25 °C"]),
        ("cp1250", ["Łódź", "Příliš žluťoučký"]),
        ("cp1251", ["Москва", "Иван Петров"]),
        ("gbk", ["北京", "上海", "张三", "销售额", "深圳市南山区"]),
        ("cp932", ["東京", "ソフト", "売上表", "やまだ"]),
        ("cp949", ["서울", "김민수", "부산 지점"]),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη"]),
        ("cp1255", ["ירושלים", "תל אביב"]),
        ("cp1256", ["القاهرة"]),
    ],
)
def test_one_word_is_enough_to_tell_the_code_page(encoding, words):
    for word in words:
        assert read(f"name,n\n{word},1\nplain,2\n".encode(encoding))["name"][0] == word


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "5,5"], [1234, 5.5]),
        (["1.234", "5.5"], [Decimal("1.234"), 5.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1\xa0234,5", "12,5 %"], [1234.5, 12.5]),
        (["1'234.5", "12,34,567", "1.5E+03"], [1234.5, 1234567, 1500]),
        (["−5", "5-", "(5)", "１２", "n/a", "#DIV/0!"], [-5, -5, -5, 12, None, None]),
        (["0.125", "1.234"], [0.125, Decimal("1.234")]),
        (["007", "123"], ["007", "123"]),
        (['="007"', "1"], ["007", "1"]),
        (["4111111111111111", "1"], ["4111111111111111", "1"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["TRUE", "false"], [True, False]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["01/02/2024", "02/13/2024"], [date(2024, 1, 2), date(2024, 2, 13)]),
        (["2024年2月1日", "Feb 1st, 2024", "01-Feb-24", "1. Februar 2024", "01.02.2024"], [date(2024, 2, 1)] * 5),
        (["2024-02-01T05:30:00+05:30", "1/31/2024 7:00 PM -0500"], [datetime(2024, 2, 1, tzinfo=UTC)] * 2),
    ],
)
def test_spelling_is_decided_for_the_column(cells, values):
    assert column(*cells) == values


def test_numbers_are_dates_only_under_a_name_for_dates():
    assert column("45323", "20240201", name="Order Date") == [date(2024, 2, 1)] * 2
    assert column("45323", name="sold") == [45323]


@pytest.mark.parametrize(
    ("cell", "option", "choice", "value"),
    [("01/02/2024", "date_order", "mdy", date(2024, 1, 2)), ("1.234", "decimal", ",", 1234)],
)
def test_ambiguity_names_the_line_the_value_and_the_option_that_settles_it(cell, option, choice, value):
    with pytest.raises(TableError, match=f"line 3 has '{cell}'.*Set {option} to"):
        column("", cell)
    assert column("", cell, **{option: choice}) == [None, value]


def test_open_column_follows_its_neighbour():
    assert read("a;b\n1.234;5,5\n") == {"a": [1234], "b": [5.5]}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("a,a,\n1,2,3\n", {"a": [1], "a (2)": [2], "column 3": [3]}),
        ("a,b,c\nx,1\ny,2,z,more\n", {"a": ["x", "y"], "b": [1, 2], "c": [None, "z"], "column 4": [None, "more"]}),
        (",Q1,,Q2,\nk,n,m,n,m\nx,1,2,3,4\n", {"k": ["x"], "Q1 n": [1], "Q1 m": [2], "Q2 n": [3], "Q2 m": [4]}),
        ("shop,2023,2024\nx,5,6\n", {"shop": ["x"], "2023": [5], "2024": [6]}),
        ("x,1\ny,2\n", {"column 1": ["x", "y"], "column 2": [1, 2]}),
        ("firm,n\nShell,5\nBP,6\nTotal,9\n", {"firm": ["Shell", "BP", "Total"], "n": [5, 6, 9]}),
        ("k,shop,n\na,x,5\na,y,6\na,Total,11\n", {"k": ["a", "a"], "shop": ["x", "y"], "n": [5, 6]}),
        ("who,n\nAnn,pending\nBo,2\n", {"who": ["Ann", "Bo"], "n": ["pending", "2"]}),
        ("Details,Values\nwho,amount\nBo,2\n", {"who": ["Bo"], "amount": [2]}),
        ("amount\n1,5\n2,25\n", {"amount": [1.5, 2.25]}),
        ("#,name\n1,x\n", {"#": [1], "name": ["x"]}),
        ('a,b\n"one\r\ntwo",5" nail\n', {"a": ["one\ntwo"], "b": ['5" nail']}),
        ('[{"a": {"b": 1}, "c": [1, 2]}]', {"a.b": [1], "c": ["[1, 2]"]}),
        ("Week of,2024-01-01\nwho,amount\nBo,2\n\nPrinted:,2024-01-08\n", {"who": ["Bo"], "amount": [2]}),
        ("a,b\n", {"a": [], "b": []}),
        ("", {}),
    ],
)  # fmt: skip
def test_no_data_is_lost_to_an_odd_layout(data, expected):
    assert read(data) == expected


def test_notes_name_what_was_left_out_or_not_understood():
    notes = " ".join(table(f"Sales\n{CLEAN}2024-02-02,West,about 5\nTotal,,9\n").notes)
    assert all(part in notes for part in ("line 1 ('Sales')", "line 6 ('Total')", "line 5 has 'about 5'"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('a,b\n"x,1\ny,2\n', "Line 2 opens a quote"),
        ("a,b\nx,5\ny,1,234.50\n", "Line 3 has more fields.*1,234.50"),
        ("a;b\nx;13/01/2024\ny;01/13/2024\n", "line 2 has '13/01/2024' but line 3 has '01/13/2024'"),
        ("a\nééééé\n".encode() + b"\xff\n", "Line 3 is not valid utf-8"),
        ('{"a": 1}\n{"a": \n', "not valid JSON"),
        ('{"a": [{"x": 1}], "b": [{"x": 1}]}', "Set sheet to 'a' or 'b'"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b"PK\x03\x04 cut short", "damaged"),
        (bytes(range(256)), "binary"),
    ],
)
def test_file_that_cannot_be_read_with_certainty_says_why(data, message):
    with pytest.raises(TableError, match=message):
        table(data)


def test_workbook_with_a_cover_a_title_merged_cells_and_a_total():
    book = book_of(["Sales"], [], ["shop", "day", "zip", "n"], ["North", date(2024, 1, 31), 501, 0.1 + 0.2])
    sheet = book.active
    sheet.append([None, date(2024, 2, 1), 10001, None])
    sheet.append(["Total", None, None, "=SUM(D4:D5)"])
    for cells in ("A1:D1", "A4:A5", "D4:D5"):
        sheet.merge_cells(cells)
    sheet["C4"].number_format = "00000"
    book.create_sheet("Cover", 0).append(["Read me"])
    data = saved(book)
    assert read(data) == {
        "shop": ["North", "North"], "day": EXPECTED["day"], "zip": ["00501", "10001"], "n": [Decimal("0.3"), None],
    }  # fmt: skip
    assert read(data, sheet="cover") == {"Read me": []}
    with pytest.raises(TableError, match="Set sheet to 'Cover' or 'Sheet'"):
        table(data, sheet="Data")


def test_formula_with_no_saved_value_is_not_read_as_empty():
    with pytest.raises(TableError, match="Cell B3 has a formula"):
        table(saved(book_of(["a", "b"], ["x", 1], ["y", "=B2*2"])))


def test_zip_bomb_and_huge_table_are_refused(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1_000_000)
    monkeypatch.setattr(shapes, "MAX_CELLS", 1000)
    with zipfile.ZipFile(file := io.BytesIO(saved(book_of(["a"]))), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 1_000_000)
    with pytest.raises(TableError, match="unpacks to more than"):
        table(file.getvalue())
    for data in (saved(book_of({"XFD": 1})), "a,b\n" * 1000):
        with pytest.raises(TableError, match="more than 1,000 cells"):
            table(data)


PIECES = [*',;\t\n\r"#[]{}:.-/ \0é', "a", "Total", "1", "2024", "1.234", "01/02/2024", "n/a", "sep=", "date", "1e99"]


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(["utf-8", "cp1252"]))
def test_any_text_gives_a_rectangle_or_a_message(text, encoding):
    try:
        found = table(text.encode(encoding))
    except TableError as error:
        assert str(error).endswith(".")
    else:
        assert all(len(each.values) == len(found.lines) for each in found.columns)
