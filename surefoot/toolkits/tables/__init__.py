"""Tables as people really save them: CSV, TSV, xlsx, JSON and JSON Lines."""

from surefoot.toolkits.tables.reading import parse_table, table_from_rows
from surefoot.toolkits.tables.shapes import Column, Table, TableError, TableOptions

__all__ = ["Column", "Table", "TableError", "TableOptions", "parse_table", "table_from_rows"]
