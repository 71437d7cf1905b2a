"""`Agent`: instructions, tools and limits under one name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Unpack

from pydantic import TypeAdapter, ValidationError
from pydantic.errors import PydanticUserError

from surefoot.authoring.policy import Budget, Duration, Policy, choose, count, optional_seconds
from surefoot.authoring.registry import provider, sort_out, with_fallbacks
from surefoot.authoring.sources import ToolSource
from surefoot.authoring.subagents import SubAgent, child_of, delegation
from surefoot.authoring.tools import SharedOptions, Tool, tool_names
from surefoot.core.agent_spec import AgentSpec, Timing
from surefoot.core.base import Json, compact_json, explain_errors
from surefoot.core.built_ins import built_ins
from surefoot.core.errors import DefinitionError
from surefoot.core.masking import secret_paths
from surefoot.core.memory import MemoryStore
from surefoot.core.model import Model, Packet, Reply
from surefoot.core.model_inputs import without_generated_lists
from surefoot.core.request import AGENT_NAME, Request
from surefoot.core.schemas import schema_of
from surefoot.models.providers import from_spec

RULES = "rules"

_DECIDING = Timing(timeout=300, attempts=6, backoff=1)
_VALIDATING = Timing(timeout=30, attempts=3, backoff=0.2)


class Agent:
    """An agent. Nothing runs until a worker serves it and somebody starts a run.

    Args:
        name: Runs are started by this name, on the task queue `surefoot.<name>`.
        instructions: The job, for the model. The engine adds a short prompt of its own.
        tools: Functions made with `@tool`, other agents, and MCP servers.
        model: A spec such as "anthropic:NAME", or a model object. `--model` overrides it; SUREFOOT_MODEL stands in.
        input: The type of a run's input.
        output: The type of a run's answer. With none, the answer is text.
        budget: What one run may spend.
        on_failure: What becomes of the effects of a run that does not end `ok`.
        after_failed_write: "skip" runs none of a decision's later medium- and high-risk writes. Or "continue".
        ask_timeout: How long an ask waits before it counts as rejected. With none, for ever.
        lifespan: A context manager function, sync or async. What it yields on the worker is `ctx.deps`.
        decide: The timeout and retries of a model call. Unless it sets `attempts` or `backoff`, a run waits out an
            outage of up to an hour.
        validate: The timeout and retries of a schema validation.
        context: Functions, or read tools, that take only `ctx`. The engine calls them before the first decision.
        window: The packet's budget in tokens. The model's own window applies if it is smaller.
        tool_selection: With over 15 tools, "fill" shows all that fit a third of the window, best matches first.
            "shortlist" shows at most the 12 that share words with the goal.
        evidence: Each figure, id and quotation of the answer must be in the run's results.
        requires: Tools that must have succeeded before the run can be `ok`.
        validators: Functions of the answer (and `ctx`) that refuse it by raising ValueError or returning False.
        notes: The model can note assumptions and open questions on its state card.
        plan: The model plans before it writes, and a subtask is done only when its verification holds.
        memory: Long-term memory for each user: True for the default database, or a store.
        small_model: A cheaper model, for summaries and routing. SUREFOOT_SMALL_MODEL stands in.
        fallback_model: Decides when the main model is down. SUREFOOT_FALLBACK_MODEL stands in.
        route: The small model takes the tasks that it finds simple, until one of its steps goes wrong.
        longest_wait: Lets the model sleep on a durable timer, for up to this long at a time.
        rules: A plain function from packet to reply, which decides in place of a model under the name "rules".
    """

    def __init__(
        self,
        name: str,
        instructions: str = "",
        *,
        tools: "Iterable[Tool[..., Any] | Agent | ToolSource]" = (),
        model: str | Model | None = None,
        input: Any = None,
        output: Any = None,
        budget: Budget | None = None,
        on_failure: Literal["keep", "rollback", "ask"] = "keep",
        after_failed_write: Literal["skip", "continue"] = "skip",
        ask_timeout: Duration | None = None,
        lifespan: Callable[[], Any] | None = None,
        decide: Policy | None = None,
        validate: Policy | None = None,
        context: Sequence[Callable[..., Any]] = (),
        window: int = 32_000,
        tool_selection: Literal["fill", "shortlist"] = "fill",
        evidence: bool = False,
        requires: Sequence[Tool[..., Any] | str] = (),
        validators: Sequence[Callable[..., Any]] = (),
        notes: bool = False,
        plan: bool = False,
        memory: bool | MemoryStore = False,
        small_model: str | Model | None = None,
        fallback_model: str | Model | None = None,
        route: bool = False,
        longest_wait: Duration | None = None,
        rules: Callable[[Packet], Reply] | None = None,
    ) -> None:
        self._owner = owner = f"Agent {name!r}"
        if not isinstance(name, str) or not AGENT_NAME.fullmatch(name):
            raise DefinitionError(f"{owner} needs a name of up to 100 letters, digits, '_', '.' or '-'.")
        self._expect("instructions", instructions, str, "a string")
        self._expect("budget", budget, Budget | None, "a Budget, such as Budget(steps=20)")
        self._expect("decide", decide, Policy | None, "a Policy, such as Policy(timeout=120)")
        self._expect("validate", validate, Policy | None, "a Policy, such as Policy(timeout=10)")
        for option, given in {"model": model, "small_model": small_model, "fallback_model": fallback_model}.items():
            self._expect(option, given, (str, Model, type(None)), 'a spec such as "anthropic:NAME", or a model object')
        for option, flag in {"evidence": evidence, "notes": notes, "plan": plan, "route": route}.items():
            choose(owner, option, flag, (True, False))
        for option, functions in {"context": context, "validators": validators}.items():
            if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
                raise DefinitionError(f"{owner} has {option}={functions!r}. Pass a list of functions.")
        self._expect("memory", memory, (bool, MemoryStore), "True, or a store")
        self._expect("lifespan", lifespan, (Callable, type(None)), "the function, without calling it")
        self._expect("rules", rules, (Callable, type(None)), "a function from a packet to a reply")
        choose(owner, "on_failure", on_failure, ("keep", "rollback", "ask"))
        choose(owner, "after_failed_write", after_failed_write, ("skip", "continue"))
        choose(owner, "tool_selection", tool_selection, ("fill", "shortlist"))
        self.name = name
        self.instructions = instructions
        self.model = model
        self.rules = rules
        self.lifespan = lifespan
        self.budget = budget or Budget()
        self.on_failure = on_failure
        self._after_failed_write = after_failed_write
        self.small_model = small_model
        self.fallback_model = fallback_model
        self.memory = memory
        self.validators = tuple(validators)
        if isinstance(tools, str) or not isinstance(tools, Iterable):
            raise DefinitionError(f"{owner} has tools={tools!r}. Pass a list.")
        listed = [item.as_tool() if isinstance(item, Agent) else item for item in tools]
        self.tools, self._sources = sort_out(owner, listed)
        self._providers = [provider(owner, each) for each in context]
        self._features = {"evidence": evidence, "notes": notes, "plan": plan, "route": route}
        self.input = input
        self._longest_wait = optional_seconds(owner, "longest_wait", longest_wait)
        self._window = count(owner, "window", window)
        self._tool_selection = tool_selection
        self._requires = tool_names(owner, requires)
        self._registry = with_fallbacks(owner, (*self.tools, *self._providers))
        self._input = self._adapter("input", input)
        self._output = self._adapter("output", output)
        self._ask_timeout = optional_seconds(owner, "ask_timeout", ask_timeout)
        self._deciding = (decide or Policy())._over(_DECIDING)
        self._waits_out_outage = decide is None or (decide.attempts is None and decide.backoff is None)
        self._validating = (validate or Policy())._over(_VALIDATING)
        for spec in (model, small_model, fallback_model):
            if isinstance(spec, str):
                self._check_spec(spec)
        self._check_names()

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    def as_tool(
        self,
        description: str | None = None,
        *,
        share: float = 0.5,
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
        **options: Unpack[SharedOptions],
    ) -> Tool[..., Any]:
        """This agent as a tool of another. Each call is a child run, with its own context, tools and effects.

        Args:
            description: What the calling model reads. By default, the first line of the instructions.
            share: The part of the parent's remaining calls, tokens and dollars that it may spend.
            reads: The workspace items that it is given.
            writes: The workspace items that it may hand back.
            options: `name`, `approval`, `risk`, `roles`, `environments`, `requires` and `needed`, as for `@tool`.
        """
        return SubAgent(self, delegation(self, description), child_of(self, share, reads, writes), options)

    def for_each(
        self,
        items: Callable[..., Any],
        goal: str,
        *,
        at_once: int = 10,
        share: float = 0.9,
        reads: Sequence[str] = (),
        **options: Unpack[SharedOptions],
    ) -> Tool[..., Any]:
        """A tool that runs this agent once for each item that a function lists. The item is that run's input.

        `items` is written like a read tool, and returns a mapping of ids to items, or a list of items with an `id`.
        A run that waits for a person does not count towards `at_once`.
        """
        if not isinstance(goal, str) or not goal.strip():
            raise DefinitionError(f"{self._owner} has for_each(goal={goal!r}). Say what to do with each item.")
        return SubAgent(self, items, child_of(self, share, reads, (), goal, at_once), options)

    def _family(self) -> "list[Agent]":
        """This agent and all its sub-agents, each once."""
        below = (tool.agent._family() for tool in self._registry.values() if isinstance(tool, SubAgent))
        return list(dict.fromkeys([self, *(agent for family in below for agent in family)]))

    def _writes(self) -> bool:
        known = any(tool._policy.writes for tool in self._registry.values())
        return known or any(source._may_write for source in self._sources)

    def _agent_spec(self, model: str, heartbeat: float) -> AgentSpec:
        cards = {
            name: tool._card().model_copy(
                update={"offered": tool in self.tools, "single_request": tool._single_request}
            )
            for name, tool in self._registry.items()
        }
        secret_input = secret_paths(schema_of(self._input)) if self._input else []
        return AgentSpec(
            agent=self.name,
            instructions=self.instructions,
            model=model,
            tools=cards,
            secret_input=secret_input,
            has_secrets=any([secret_input, *(card.secret_arguments or card.secret_results for card in cards.values())]),
            budget=self.budget._limits(),
            deciding=self._deciding,
            validating=self._validating,
            heartbeat=heartbeat,
            output=schema_of(self._output) if self._output else None,
            on_failure=self.on_failure,
            after_failed_write=self._after_failed_write,
            waits_out_outage=self._waits_out_outage,
            ask_timeout=self._ask_timeout,
            window=self._window,
            tool_selection=self._tool_selection,
            short_prompt=True,
            longest_wait=self._longest_wait,
            context=[provider.name for provider in self._providers],
            requires=self._requires,
            validators=bool(self.validators),
            memory=self.memory is not False,
        ).model_copy(update=self._features)

    def _typed_input(self, value: Json) -> Any:
        return (
            self._input.validate_json(compact_json(without_generated_lists(value)), by_name=True)
            if self._input
            else value
        )

    def _objection(self, request: Request) -> str | None:
        """Why this agent cannot take the request."""
        # A misspelt name in `forbid` would forbid nothing.
        known = [name for agent in self._family() for name in agent._registry]
        # The tools of a source are known only on a worker, whose intake asks again.
        unsure = any(agent._sources for agent in self._family())
        for name in () if request.parent or unsure else [*(request.allow or ()), *request.forbid]:
            if name not in known:
                return f"{self._owner} has no tool {name!r} to allow or forbid. It has: {', '.join(known)}."
        try:
            self._typed_input(request.input)
            if request.model and not (request.parent and self.model):
                self._check_spec(request.model)
        except ValidationError as error:
            if request.input is None:
                return f"{self._owner} needs an input ({explain_errors(error)}). Start the run with one."
            return f"The input does not fit agent {self.name!r}: {explain_errors(error)}."
        except DefinitionError as error:
            return str(error)
        return None

    def _check_spec(self, spec: str) -> None:
        if spec != RULES:
            from_spec(spec)
        elif self.rules is None:
            raise DefinitionError(f"{self._owner} has no rules. Choose a model, such as anthropic:NAME.")

    def _expect(self, name: str, value: object, kind: Any, remedy: str) -> None:
        if not isinstance(value, kind) or isinstance(value, type):
            raise DefinitionError(f"{self._owner} has {name}={value!r}. Pass {remedy}.")

    def _check_names(self) -> None:
        agent_spec = self._agent_spec("", 0)
        for name in agent_spec.tools.keys() & built_ins(agent_spec).keys():
            raise DefinitionError(f"{self._owner} has a tool with the name of the built-in action {name!r}. Rename it.")
        wanted = [*self._requires, *(name for card in agent_spec.tools.values() for name in card.requires)]
        for name in () if self._sources else set(wanted) - agent_spec.tools.keys():
            raise DefinitionError(f"{self._owner} requires {name!r}, or a tool of its does. Add that to its tools.")

    def _adapter(self, name: str, kind: Any) -> TypeAdapter[Any] | None:
        if kind is None:
            return None
        try:
            if not isinstance(kind, type) and not hasattr(kind, "__args__"):
                raise TypeError
            adapter: TypeAdapter[Any] = TypeAdapter(kind)
            schema_of(adapter)
        except (PydanticUserError, TypeError):
            raise DefinitionError(
                f"{self._owner} has {name}={kind!r}. Pass a type that has a JSON form, such as a pydantic model."
            ) from None
        return adapter
