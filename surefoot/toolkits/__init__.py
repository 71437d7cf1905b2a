"""Ready-made tools, narrow by default. Each function takes plain data and gives a list of tools.

The classes are for tools of your own. See docs/reference/toolkits/.
"""

from typing import TYPE_CHECKING

from surefoot.core.lazy import lazy_exports

if TYPE_CHECKING:
    from surefoot.toolkits.command_tools import commands as commands
    from surefoot.toolkits.file_tools import files as files
    from surefoot.toolkits.http_text import html_text as html_text
    from surefoot.toolkits.http_tools import HttpClient as HttpClient
    from surefoot.toolkits.http_tools import decode_text as decode_text
    from surefoot.toolkits.http_tools import http as http
    from surefoot.toolkits.http_tools import proxy_for as proxy_for
    from surefoot.toolkits.mail_message import Attachment as Attachment
    from surefoot.toolkits.mailer import Mailer as Mailer
    from surefoot.toolkits.mailer import Sent as Sent
    from surefoot.toolkits.mailer import email as email
    from surefoot.toolkits.sql_rows import Rows as Rows
    from surefoot.toolkits.sql_tools import ReadOnlyDatabase as ReadOnlyDatabase
    from surefoot.toolkits.sql_tools import sql as sql
else:
    __getattr__ = lazy_exports(__name__)
