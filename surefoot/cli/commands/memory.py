"""The `memory` command. It opens the database directly, and needs no server or worker."""

import contextlib
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import AsJson, OfAgent, UsageError
from surefoot.cli.screen import Screen, stderr, stdout
from surefoot.cli.text import counted, one_line, to_json
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.core.memory import Memory, Owner
    from surefoot.memory.store import SqlMemory


def memory(
    action: Annotated[Literal["list", "search", "forget"], Argument(metavar="list|search|forget", show_default=False)],
    text: Annotated[
        str | None, Argument(metavar="[QUERY|KEY]", help="What to search for, or the key to forget.")
    ] = None,
    agent: OfAgent = None,
    user: Annotated[
        str | None, Option("--user", metavar="ID", help="Only this user's. Runs with no user share --user ''.")
    ] = None,
    tenant: Annotated[
        str | None, Option("--tenant", metavar="NAME", help="Only this tenant's. Runs with none share --tenant ''.")
    ] = None,
    limit: Annotated[
        int, Option("--limit", metavar="N", min=1, help="Show at most this many for each user of each agent.")
    ] = 20,
    yes: Annotated[bool, Option("--yes", help="Do not ask before forgetting.")] = False,
    as_json: AsJson = False,
) -> None:
    """List, search or erase what agents remember.

    `list` shows the newest memories, and `search QUERY` those that a run would recall. `forget KEY` erases one memory,
    and `forget` all of those that the options select. It asks first, unless it is one key of one user.
    """
    if action == "list" and text is not None:
        raise UsageError("`memory list` takes no query. Use `memory search QUERY`.")
    if action == "search" and text is None:
        raise UsageError("Say what to search for: `memory search QUERY`.")
    if action == "forget" and agent is None and user is None and tenant is None:
        raise UsageError("Say whose memory to erase, with --agent, --user or --tenant.")
    from surefoot.cli import logs
    from surefoot.core.memory import agent_and_tenant
    from surefoot.memory import open_store

    def selected(owner: "Owner") -> bool:
        its_agent, its_tenant = agent_and_tenant(owner)
        return agent in (None, its_agent) and user in (None, owner.user) and tenant in (None, its_tenant or "")

    async def work() -> None:
        with contextlib.closing(open_store()) as store:
            owners = list(filter(selected, store.owners()))
            if action == "forget":
                await _forget(store, owners, text, yes=yes, as_json=as_json)
            else:
                _print_memories(store, owners, text, limit, as_json=as_json)

    # Show the store's warnings: nothing else reports that a search ran without embeddings.
    logs.execute(work(), logs.QUIET | {"surefoot": logs.QUIET[""]})


def _print_memories(store: "SqlMemory", owners: list["Owner"], query: str | None, limit: int, *, as_json: bool) -> None:
    def find(owner: "Owner") -> list["Memory"]:
        return store.list(owner, None, limit + 1) if query is None else store.recall(owner, query, limit)

    found = {owner: memories for owner in owners if (memories := find(owner))}
    out, err = stdout(), stderr()
    if as_json:
        out.json([one.model_dump(mode="json") for memories in found.values() for one in memories[:limit]])
    elif not found:
        err.say("No memories match.")
    else:
        for owner, memories in found.items():
            out.verbatim((_describe_owner(owner), "bold"))
            for one in memories[:limit]:
                _print_memory(out, one)
    if any(len(memories) > limit for memories in found.values()):
        err.say(f"There are more than {limit}. Raise --limit to see them.")


def _print_memory(out: Screen, one: "Memory") -> None:
    until = f", expires {one.expires_at:%Y-%m-%d %H:%M} UTC" if one.expires_at else ""
    about = f"  {one.kind}, version {one.version}, written {one.written_at:%Y-%m-%d %H:%M} UTC{until}"
    out.verbatim((one_line(one.key), "cyan"), (about, "dim"), indent=2)
    out.say(one.text, indent=4)
    out.truncated((f"by {one_line(one.writer)}, from ", "dim"), rest=(one.source, "dim"), indent=4)


async def _forget(store: "SqlMemory", owners: list["Owner"], key: str | None, *, yes: bool, as_json: bool) -> None:
    out, err = stdout(), stderr()
    if owners and not yes and (key is None or len(owners) > 1):
        if not at_terminal():
            raise UsageError("Nothing was erased: there is no terminal to confirm on. Pass --yes to go ahead.")
        err.say(f"This erases {'every memory' if key is None else to_json(key)}, for good, of:")
        for owner in owners:
            err.verbatim(_describe_owner(owner), indent=2)
        if not await Keyboard(err).confirm("Erase?"):
            raise SurefootError("Nothing was erased.")
    erased = sum(store.forget(owner, key) for owner in owners)
    if as_json:
        out.json({"forgotten": erased})
    else:
        out.say(f"Forgot {counted(erased, 'key')}." if erased else "No memories match, so nothing was erased.")


def _describe_owner(owner: "Owner") -> str:
    return f"Agent {to_json(owner.agent)}, {f'user {to_json(owner.user)}' if owner.user else 'runs with no user'}"
