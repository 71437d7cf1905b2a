"""Ready-made tools, narrow by default. Each function takes plain data and gives a list of tools.

The classes are for tools of your own. See docs/toolkits/.
"""

from typing import TYPE_CHECKING

from surefoot.core.lazy import lazy_exports

if TYPE_CHECKING:
    from surefoot.toolkits.command_tools import commands
    from surefoot.toolkits.email_tools import email
    from surefoot.toolkits.file_tools import files
    from surefoot.toolkits.http_client import HttpClient, decode_text, proxy_for
    from surefoot.toolkits.http_text import html_text
    from surefoot.toolkits.http_tools import http
    from surefoot.toolkits.mail_message import Attachment
    from surefoot.toolkits.mailer import Mailer, Sent
    from surefoot.toolkits.sql_database import ReadOnlyDatabase
    from surefoot.toolkits.sql_rows import Rows
    from surefoot.toolkits.sql_tools import sql
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "command_tools": ["commands"],
            "email_tools": ["email"],
            "file_tools": ["files"],
            "http_client": ["HttpClient", "decode_text", "proxy_for"],
            "http_text": ["html_text"],
            "http_tools": ["http"],
            "mail_message": ["Attachment"],
            "mailer": ["Mailer", "Sent"],
            "sql_database": ["ReadOnlyDatabase"],
            "sql_rows": ["Rows"],
            "sql_tools": ["sql"],
        },
    )

__all__ = [
    "Attachment",
    "HttpClient",
    "Mailer",
    "ReadOnlyDatabase",
    "Rows",
    "Sent",
    "commands",
    "decode_text",
    "email",
    "files",
    "html_text",
    "http",
    "proxy_for",
    "sql",
]
