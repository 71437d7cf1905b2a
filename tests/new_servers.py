"""The tests start about a hundred Temporal servers, and these two changes save most of each start's cost.

A first start runs a temporary server to make the database, so the tests copy one such database instead. A server also
hashes its own executable, which takes a second for conda-forge's 566 MB. If the dynamic linker starts the
server, the server hashes the linker, which is small.
"""

import os
import shutil
from pathlib import Path

import pytest

from surefoot.server import binary, embedded, process

_LINKER = Path("/lib64/ld-linux-x86-64.so.2")
create_database = embedded._create_database
launch = process.launch


def _launch_under_the_linker(command, folder, log):
    is_large = Path(command[0]) == binary._conda_copy() and _LINKER.exists()
    return launch([str(_LINKER), *command] if is_large else command, folder, log)


@pytest.fixture(scope="session", autouse=True)
def quick_new_servers(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    template = embedded._Layout(shared / "server-template")

    def copy_database(temporal, files, scratch):
        with embedded._locked(template):
            if not template.database.exists() and not create_database(temporal, template, scratch):
                return False
        shutil.copytree(template.data, files.data, dirs_exist_ok=True)
        return True

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "launch", _launch_under_the_linker)
        patch.setattr(embedded, "_create_database", copy_database)
        yield
