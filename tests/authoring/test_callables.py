"""Any callable works as a tool or a hook, or is refused when it is defined."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial, update_wrapper, wraps

import pytest

from surefoot import DefinitionError, tool
from surefoot.authoring.tools import implementation_of
from tests.authoring.support import Worker


def pay(account: str, amount: int) -> str:
    """Pay it."""
    if amount < 0:
        raise OSError("The bank hung up.")
    return f"{account} {amount}"


async def pay_async(account: str, amount: int) -> str:
    """Pay it."""
    await asyncio.sleep(0)
    return pay(account, amount)


class Bank:
    def __call__(self, amount: "int") -> str:
        """Pay it."""
        return pay("ours", amount)

    async def pay(self, amount: int, account: str) -> str:
        """Pay it."""
        return pay(account, amount)


def decorated(function, run):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return run(lambda: function(*args, **kwargs))

    return partial(wrapper, account="ours")


def injecting(function):
    @wraps(function)
    def wrapper(amount):
        return function("ours", amount)

    return wrapper


def as_task(function):
    @wraps(function)
    def wrapper(**kwargs):
        return asyncio.create_task(function(**kwargs))

    return wrapper


def in_pool(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work)


def in_generator(work):
    yield from ()
    return work()


async def not_awaiting(work):
    return work()


CALLABLES = {
    "partial": partial(pay, account="ours"),
    "positional partial": partial(pay, "ours"),
    "partial with update_wrapper": update_wrapper(partial(pay, account="ours"), pay),
    "async partial": update_wrapper(partial(pay_async, "ours"), pay_async),
    "object": Bank(),
    "method": partial(Bank().pay, account="ours"),
    "cached": partial(lru_cache(pay), "ours"),
    "decorator that supplies an argument": injecting(pay),
    "returns a coroutine": decorated(pay_async, lambda work: work()),
    "runs its own loop": decorated(pay_async, lambda work: asyncio.run(work())),
    "returns a coroutine twice over": decorated(pay_async, not_awaiting),
    "returns a task": as_task(partial(pay_async, "ours")),
    "returns a future": decorated(pay, in_pool),
    "returns a generator": decorated(pay, in_generator),
}


@pytest.mark.parametrize("name", CALLABLES)
async def test_callable_keeps_what_it_bound_and_is_done_only_when_its_body_is(tmp_path, name):
    worker = Worker(tool(CALLABLES[name], name="pay"), tmp_path)
    worker.tool.undo(CALLABLES[name])
    assert (list(implementation_of(worker.tool).definition().parameters["properties"]), worker.tool.__doc__) == (
        ["amount"],
        "Pay it.",
    )
    assert "account: there is no such" in (await worker.validate({"amount": 1, "account": "theirs"})).failure.message
    for part in ("call", "undo"):
        assert (await worker.invoke(part, {"amount": 5})).result.value == "ours 5"
        assert (await worker.invoke(part, {"amount": -1})).failure.message == "OSError: The bank hung up."


async def test_hook_keeps_its_bound_argument_though_the_tool_has_one_of_that_name(tmp_path):
    worker = Worker(tool(pay), tmp_path)
    worker.tool.undo(partial(lambda **given: given, account="ours"))
    report = await worker.invoke("undo", {"account": "theirs", "amount": 1})
    assert report.result.value == {"account": "ours", "amount": 1}


async def test_async_generator_under_a_decorator_is_read_to_its_end(tmp_path):
    async def pages(account: str):
        yield account
        yield "last"

    report = await Worker(tool(decorated(pages, lambda work: work())), tmp_path).call()
    assert report.result.value == ["ours", "last"]


def by_position(amount: int, /): ...


def yielding(amount: int):
    yield


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda *args, **kwargs: None, "functools.wraps"),
        (wraps(pay)(lambda *args: None), r"`\*\*kwargs` since arguments are passed by name"),
        (by_position, "by position only"),
        (partial(yielding), "is a generator"),
        (contextlib.contextmanager(yielding), "is a context manager"),
    ],
)
def test_callable_that_cannot_work_is_refused_for_the_true_reason(function, reason):
    with pytest.raises(DefinitionError, match=reason):
        tool(function, name="pay")
    with pytest.raises(DefinitionError, match=reason):
        tool(pay).check(function)
