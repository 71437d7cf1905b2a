"""docker-compose.yml as Compose reads it, with its commands and settings run as plain processes. No image is run."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
from pathlib import Path

import httpx
import psycopg
import pytest
import yaml

from surefoot.server import binary, process
from tests import conda
from tests import postgres as database
from tests.ports import free_port
from tests.processes import CHECKOUT, ENGINE, SCRIPTS, SUREFOOT, Commands, Done, until

SECRETS = {
    name: secrets.token_hex(32)
    for name in ("POSTGRES_PASSWORD", "TEMPORAL_DB_PASSWORD", "SUREFOOT_DB_PASSWORD", "SUREFOOT_API_TOKEN")
}
KEY = "c3VyZWZvb3QtdGVzdC1rZXktb2YtMzItYnl0ZXMhISE="
OWN_AGENT = """
from pathlib import Path

from surefoot import Agent, tool
from surefoot.models import Reply, propose


@tool
def empty_log() -> str:
    "Empty the log, and give what it held."
    held = Path("log.txt").read_text()
    Path("log.txt").write_text("")
    return held


@empty_log.undo
def refill(result: str) -> None:
    Path("log.txt").write_text(result)


def rules(packet):
    if packet.calls("empty_log"):
        return Reply(calls=[propose("final_answer", "It is empty.", answer="Emptied.")])
    return Reply(calls=[propose("empty_log", "It is full.")])


agent = Agent("janitor", tools=[empty_log], rules=rules)
"""


def compose(folder, settings):
    """`docker compose config`, for a copy of .env.example with these settings filled in."""
    text = (CHECKOUT / ".env.example").read_text()
    for name, value in settings.items():
        text, found = re.subn(rf"^(# )?{name}=.*", f"{name}={value}", text, flags=re.MULTILINE)
        assert found == 1, f".env.example does not offer {name}"
    (folder / ".env").write_text(text)
    shutil.copy(CHECKOUT / "docker-compose.yml", folder)
    command = [conda.install("docker-compose") / "bin/docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True, timeout=60)
    return Done(done.returncode, done.stdout, done.stderr)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return compose(tmp_path_factory.mktemp("compose"), SECRETS).expect(0).json["services"]


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name, tmp_path):
    done = compose(tmp_path, SECRETS | {name: ""}).expect(1)
    assert f"{name} is missing a value: set it in .env" in done.err


def test_images_are_pinned_ports_are_on_loopback_and_servers_are_watched(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^FROM (\S+:\S+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)
    assert [image for image in images if not re.search(r":\d+\.\d+\.\d+", image)] == []
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    once = {name for name, service in services.items() if not {"healthcheck", "restart"} <= service.keys()}
    waits = [wait for service in services.values() for wait in service.get("depends_on", {}).items()]
    # `up --wait` takes a job that exits for a failure, unless a service waits for that.
    assert once == {name for name, wait in waits if wait["condition"] == "service_completed_successfully"}
    assert not {"ports", "container_name"} & services["worker"].keys(), "Either would stop it from scaling."


def test_each_secret_reaches_only_those_who_need_it(tmp_path):
    given = SECRETS | {"OPENAI_API_KEY": "sk-for-workers", "SUREFOOT_ENCRYPTION_KEYS": KEY}
    services = compose(tmp_path, given).expect(0).json["services"]
    assert {
        key: {name for name in services if value in json.dumps(services[name])} for key, value in given.items()
    } == {
        "POSTGRES_PASSWORD": {"postgres", "databases"},
        "TEMPORAL_DB_PASSWORD": {"databases", "schema", "temporal"},
        "SUREFOOT_DB_PASSWORD": {"databases", "worker", "api"},
        "SUREFOOT_API_TOKEN": {"api"},
        "OPENAI_API_KEY": {"worker"},
        "SUREFOOT_ENCRYPTION_KEYS": {"worker", "api"},
    }


def test_web_ui_calls_the_codec_only_where_there_are_keys(services, tmp_path):
    assert services["ui"]["environment"]["TEMPORAL_CODEC_ENDPOINT"] == ""
    settings = SECRETS | {"SUREFOOT_ENCRYPTION_KEYS": KEY, "API_PORT": "8001", "UI_PORT": "8002"}
    moved = compose(tmp_path, settings).expect(0).json["services"]
    assert moved["ui"]["environment"]["TEMPORAL_CODEC_ENDPOINT"] == "http://127.0.0.1:8001/codec"
    assert moved["api"]["environment"]["SUREFOOT_UI_URL"] == "http://127.0.0.1:8002"
    assert [moved[name]["ports"][0]["published"] for name in ("api", "ui")] == ["8001", "8002"]


def test_temporal_is_tuned_as_the_embedded_server_is(services):
    temporal = services["temporal"]
    tuning = yaml.safe_load(mounted(temporal)[temporal["environment"]["DYNAMIC_CONFIG_FILE_PATH"]].read_text())
    assert tuning == {key: [{"value": value}] for key, value in process._TUNING.items()}


def mounted(service):
    binds = [volume for volume in service.get("volumes", []) if volume["type"] == "bind"]
    return {bind["target"]: CHECKOUT.joinpath(*Path(bind["source"]).parts[-2:]) for bind in binds}


class Host:
    """Runs services, with this machine's addresses and folders in place of the containers'."""

    def __init__(self, services, postgres, temporal, commands):
        self.services, self.postgres, self.commands = services, postgres, commands
        self.namespace = f"deploy-{secrets.token_hex(4)}"
        self._places = {
            "temporal:7233": temporal.address,
            "postgres:5432": f"127.0.0.1:{postgres.port}",
            "5432": str(postgres.port),
            "0.0.0.0": "127.0.0.1",
            "/var/lib/surefoot": str(commands.folder / "home"),
        }
        with psycopg.connect(postgres.url()) as connection:
            programs = connection.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'").fetchone()[0]
        commands.env = {
            "PATH": os.pathsep.join([SCRIPTS, programs, str(binary.find_temporal().parent), os.defpath]),
            "PYTHONPATH": str(CHECKOUT),
            "HOME": str(commands.folder),
        }

    def spawn(self, name, *command, port=0, **changes):
        service = self.services[name]
        places = self._places | {"8000": str(port), "9464": str(port)}
        places |= {target: str(source) for target, source in mounted(service).items()}
        pattern = "|".join(rf"(?<!\w){re.escape(place)}(?!\w)" for place in places)

        def here(text):
            return re.sub(pattern, lambda found: places[found[0]], text)

        env = {key: here(value) for key, value in service["environment"].items()}
        # The dev server already has `default`, and the script must be seen to make a namespace.
        ours = {"PGHOST": "127.0.0.1", "TEMPORAL_NAMESPACE": self.namespace}
        env |= {key: value for key, value in ours.items() if key in env} | changes
        words = command or [*(service["entrypoint"] or []), *service["command"]]
        program, *arguments = map(here, words)
        return self.commands.spawn(*arguments, program=SUREFOOT if program == "surefoot" else (program,), **env)

    def check(self, name, port=0):
        return self.spawn(name, *self.services[name]["healthcheck"]["test"][1:], port=port).wait(None).code

    @contextlib.contextmanager
    def serving(self, name, **changes):
        port = free_port()
        process = self.spawn(name, port=port, **changes)
        process.says('"event": "ready"')
        assert self.check(name, port) == 0
        yield port
        process.stop()
        assert self.check(name, port) != 0

    def prepare(self):
        self.spawn("databases").wait()
        self.spawn("namespace").wait()

    def connect(self, role, name):
        password = SECRETS[f"{role.upper()}_DB_PASSWORD"]
        return psycopg.connect(host="127.0.0.1", port=self.postgres.port, user=role, password=password, dbname=name)


@pytest.fixture(scope="module")
def host(surefoot_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    (folder / "janitor.py").write_text(OWN_AGENT)
    with database.running() as postgres, Commands(surefoot_server, folder, ENGINE) as commands:
        settings = SECRETS | {"POSTGRES_PASSWORD": postgres.password, "AGENTS": "refund janitor.py"}
        host = Host(compose(folder, settings).expect(0).json["services"], postgres, surefoot_server, commands)
        assert host.check("postgres") == 0
        host.prepare()
        yield host


@pytest.fixture(scope="module")
def api(host, tmp_path_factory):
    headers = {"Authorization": f"Bearer {SECRETS['SUREFOOT_API_TOKEN']}"}
    with (
        host.serving("api", SUREFOOT_HOME=str(tmp_path_factory.mktemp("api"))) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api", headers=headers, timeout=60, trust_env=False) as api,
    ):
        yield api


def when(api, run, condition):
    def shown():
        return api.get(f"/runs/{run}").raise_for_status().json()

    return until(lambda: condition(now := shown()) and now, lambda: str(shown()))


def waiting(api, agent, goal):
    run = api.post("/runs", json={"agent": agent, "goal": goal}).raise_for_status().json()
    return when(api, run["id"], lambda run: run["pending"])


def approve(api, run):
    api.post(f"/runs/{run['id']}/asks/{run['pending'][0]['id']}/approve").raise_for_status()
    return when(api, run["id"], lambda run: run["status"] == "ok")


def roll_back(api, run):
    api.post(f"/runs/{run['id']}/rollback").raise_for_status()
    when(api, run["id"], lambda run: [effect["state"] for effect in run["effects"]] == ["undone"])


def test_neither_role_can_enter_the_others_databases(host):
    for role, name in [("surefoot", "temporal"), ("surefoot", "temporal_visibility"), ("temporal", "surefoot")]:
        with pytest.raises(psycopg.OperationalError, match="permission denied"):
            host.connect(role, name)
    with host.connect("temporal", "temporal_visibility") as connection:
        # What Temporal's own migrations need of a role that is no superuser.
        connection.execute("CREATE EXTENSION btree_gin; CREATE TABLE executions (id int)")


@pytest.mark.parametrize(
    ("service", "name", "value"),
    [
        ("databases", "SUREFOOT_DB_PASSWORD", "p@ss/word"),
        ("databases", "TEMPORAL_DB_PASSWORD", 'pass"word'),
        ("namespace", "RETENTION_DAYS", "30d"),
        ("namespace", "RETENTION_DAYS", "0"),
    ],
)
def test_bad_setting_is_refused_by_name(host, service, name, value):
    said = host.spawn(service, **{name: value}).wait(1).err
    assert said.startswith(name)
    assert (value in said) == ("PASSWORD" not in name)


def test_each_up_sets_the_retention(host):
    def days():
        described = host.spawn("namespace", "temporal", "operator", "namespace", "describe", "-o", "json").wait().json
        return int(described["config"]["workflowExecutionRetentionTtl"].removesuffix("s")) / 86400

    assert days() == 3650
    host.spawn("namespace", RETENTION_DAYS="400").wait()
    assert days() == 400


def test_refund_is_approved_over_http_and_undone_by_another_worker_of_the_same_home(host, api):
    with contextlib.ExitStack() as first:
        first.enter_context(host.serving("worker"))
        run = waiting(api, "refund", "Refund order 1001")
        host.prepare()
        assert approve(api, run)["answer"]["outcome"] == "refunded"
        query = "SurefootStatus = 'ok' AND TaskQueue = 'surefoot.refund'"
        count = ("temporal", "workflow", "count", "--query", query)
        until(lambda: "Total: 1" in host.spawn("namespace", *count).wait().out)
        with host.serving("worker"):
            first.close()
            roll_back(api, run)


def test_worker_with_another_home_undoes_a_write_from_a_restored_database(host, api, tmp_path):
    log, held, dump = host.commands.folder / "log.txt", secrets.token_hex(50_000), tmp_path / "surefoot.dump"
    log.write_text(held)
    with host.serving("worker", SUREFOOT_HOME=str(tmp_path / "first")):
        run = approve(api, waiting(api, "janitor", "Empty the log"))
    assert log.read_text() == ""
    shutil.rmtree(tmp_path / "first")

    host.spawn("databases", "sh", "-c", f"pg_dump --format custom surefoot > {dump}").wait()
    host.postgres.execute("DROP DATABASE surefoot WITH (FORCE)")
    host.spawn("databases").wait()
    host.spawn("databases", "sh", "-c", f"pg_restore --single-transaction --dbname surefoot < {dump}").wait()

    with host.serving("worker", SUREFOOT_HOME=str(tmp_path / "second")):
        roll_back(api, run)
    assert log.read_text() == held
