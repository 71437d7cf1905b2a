"""Tables as people really save them: CSV, TSV, xlsx, JSON and JSON Lines."""

from surefoot.toolkits.tables.reading import parse_table, table_of
from surefoot.toolkits.tables.shapes import Column, Reading, Table, TableError

__all__ = ["Column", "Reading", "Table", "TableError", "parse_table", "table_of"]
