"""`Agent`: instructions, tools and limits under one name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, Unpack

from pydantic import Field, TypeAdapter
from pydantic.errors import PydanticUserError

from surefoot.authoring.caps import BoundCap, Caps, model_caps
from surefoot.authoring.options import NOT_A_CLASS, Count, Seconds, check_options
from surefoot.authoring.policy import Budget, Policy, in_seconds, limits_of, timing
from surefoot.authoring.subagents import request_function, sub_agent_tool
from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.authoring.tools import Requires, SharedOptions, Tool, implementation_of, tool_names
from surefoot.authoring.toolset import Toolset, ToolSource
from surefoot.authoring.workspace import item_names
from surefoot.core.agent_spec import AgentSpec, SubAgentSpec, Timing
from surefoot.core.built_ins import built_ins
from surefoot.core.errors import DefinitionError
from surefoot.core.masking import secret_paths
from surefoot.core.memory import MemoryStore
from surefoot.core.model import Model, Packet, Reply
from surefoot.core.names import AGENT_NAME
from surefoot.core.schemas import schema_of
from surefoot.models.providers import from_spec

RULES = "rules"

_DECIDING = Timing(timeout=300, attempts=6, backoff=1)
_VALIDATING = Timing(timeout=30, attempts=3, backoff=0.2)

_Model: TypeAlias = Annotated[str | Model | None, NOT_A_CLASS, 'a spec such as "anthropic:NAME", or a model object']
_Functions: TypeAlias = Annotated[Sequence[Callable[..., Any]], "a list of functions"]
Lifespan: TypeAlias = Annotated[Callable[[], Any], NOT_A_CLASS, "the function, without calling it"]
_Rules: TypeAlias = Annotated[Callable[[Packet], Reply], NOT_A_CLASS, "a function from a packet to a reply"]
Version: TypeAlias = Annotated[str, Field(pattern=r"^[^\p{C}]{1,100}$"), 'a text of 1 to 100 characters, such as "v2"']
_Share: TypeAlias = Annotated[float, Field(gt=0, le=1), "a number above 0, and at most 1"]


@dataclass(frozen=True)
class AgentConfig:
    """What the engine needs of an `Agent` beyond its public attributes. Get it with `config_of`."""

    toolset: Toolset
    input: TypeAdapter[Any] | None
    output: TypeAdapter[Any] | None
    caps: list[BoundCap]
    stream: bool
    spec_fields: Mapping[str, Any]
    """The fields of `AgentSpec` that come from options which are not attributes of the agent."""


class Agent:
    """An agent. Nothing runs until a worker serves it and somebody starts a run.

    Args:
        name: Runs are started by this name, on the task queue `surefoot.<name>`.
        instructions: The job, for the model. The engine adds a short prompt of its own.
        tools: Functions made with `@tool`, other agents, and MCP servers.
        model: "anthropic:NAME" or the like, or a model object. `--model` overrides it. The default is SUREFOOT_MODEL.
        input: The type of a run's input.
        output: The type of a run's answer. With none, the answer is text.
        budget: What one run may spend.
        cap: A `Cap`, or a list of them: what the model may cost across all runs, with those of sub-agents.
        on_failure: What happens to the effects of a run that does not end `ok`.
        after_failed_write: "skip" runs none of a decision's later medium- and high-risk writes. Or "continue".
        approve: With "together", one ask covers all the writes of a decision. By default each has its own.
        while_waiting: With "reply", the model answers a message while its calls wait, and can withdraw them.
        ask_timeout: How long an ask waits before it counts as rejected. By default it waits for ever.
        lifespan: A generator or context manager function, sync or async. Each worker runs it once, and what it yields
            is `ctx.deps`.
        decide: The timeout and retries of a model call: by default, 6 attempts of 300 seconds, with a backoff of 1.
            Unless you set `attempts` or `backoff`, a run keeps trying for an hour, and says so in its `warnings`.
        validate: The same for a schema validation: by default, 3 attempts of 30 seconds, with a backoff of 0.2.
        context: Functions, or read tools, that take only `ctx`. The engine calls them before the first decision.
        window: The packet's budget in tokens. The model's own window applies if it is smaller.
        tool_selection: With over 15 tools, "fill" shows all that fit a third of the window, best matches first.
            "shortlist" shows at most the 12 that share words with the goal.
        evidence: Each figure, id and quotation of the answer must be in the run's results.
        requires: Tools that must have succeeded before the run can be `ok`.
        validators: Functions of the answer (and `ctx`) that refuse it by raising ValueError or returning False.
        stream: In a chat, show text as the model writes it. False holds an answer back until it has passed its checks.
        notes: The model can note assumptions and open questions on its state card.
        plan: The model plans before it writes, and a subtask is done only when its verification holds.
        memory: Long-term memory for each user: True for the default database, or a store.
        small_model: A cheaper model, for summaries and routing. The default is SUREFOOT_SMALL_MODEL.
        fallback_model: Decides when the main model is down. The default is SUREFOOT_FALLBACK_MODEL.
        route: The small model takes the tasks that it finds simple, until one of its steps goes wrong.
        longest_wait: Lets the model sleep on a durable timer, for up to this long at a time.
        rules: A plain function from packet to reply, which decides in place of a model under the name "rules".
        version: A label for its runs, to filter by. The default is a digest of the instructions, tools and model.
    """

    def __init__(
        self,
        name: str,
        instructions: Annotated[str, "a string"] = "",
        *,
        tools: "Iterable[Tool[..., Any] | Agent | ToolSource]" = (),
        model: _Model = None,
        input: Any = None,
        output: Any = None,
        budget: Annotated[Budget | None, "a Budget, such as Budget(steps=20)"] = None,
        cap: Caps = None,
        on_failure: Literal["keep", "rollback", "ask"] = "keep",
        after_failed_write: Literal["skip", "continue"] = "skip",
        approve: Literal["each", "together"] = "each",
        while_waiting: Literal["queue", "reply"] = "queue",
        ask_timeout: Seconds | None = None,
        lifespan: Lifespan | None = None,
        decide: Annotated[Policy | None, "a Policy, such as Policy(timeout=120)"] = None,
        validate: Annotated[Policy | None, "a Policy, such as Policy(timeout=10)"] = None,
        context: _Functions = (),
        window: Count = 32_000,
        tool_selection: Literal["fill", "shortlist"] = "fill",
        evidence: bool = False,
        requires: Requires = (),
        validators: _Functions = (),
        stream: bool = True,
        notes: bool = False,
        plan: bool = False,
        memory: Annotated[bool | MemoryStore, NOT_A_CLASS, "True, or a store"] = False,
        small_model: _Model = None,
        fallback_model: _Model = None,
        route: bool = False,
        longest_wait: Seconds | None = None,
        rules: _Rules | None = None,
        version: Version | None = None,
    ) -> None:
        owner = f"{type(self).__name__} {name!r}"
        if not isinstance(name, str) or not AGENT_NAME.fullmatch(name):
            raise DefinitionError(f"{owner} needs a name of up to 100 letters, digits, '_', '.' or '-'.")
        check_options(owner, Agent.__init__, locals())
        self.name = name
        self.instructions = instructions
        self.model = model
        self.rules = rules
        self.lifespan = lifespan
        self.budget = budget or Budget()
        self.on_failure = on_failure
        self.small_model = small_model
        self.fallback_model = fallback_model
        self.memory = memory
        self.validators = tuple(validators)
        if isinstance(tools, str) or not isinstance(tools, Iterable):
            raise DefinitionError(f"{owner} has tools={tools!r}. Pass a list.")
        listed = [item.as_tool() if isinstance(item, Agent) else item for item in tools]
        self.tools = tuple(item for item in listed if isinstance(item, Tool))
        self.input = input
        providers = [_context_provider(owner, each) for each in context]
        decide, validate = decide or Policy(), validate or Policy()
        self.__surefoot__ = AgentConfig(
            toolset=Toolset.of(owner, listed).adding(providers),
            input=_adapter(owner, "input", input),
            output=_adapter(owner, "output", output),
            caps=model_caps(name, cap),
            stream=stream,
            spec_fields={
                "deciding": timing(_DECIDING, decide.timeout, decide.attempts, decide.backoff),
                "validating": timing(_VALIDATING, validate.timeout, validate.attempts, validate.backoff),
                "waits_out_outage": decide.attempts is None and decide.backoff is None,
                "after_failed_write": after_failed_write,
                "approve": approve,
                "while_waiting": while_waiting,
                "ask_timeout": in_seconds(ask_timeout),
                "longest_wait": in_seconds(longest_wait),
                "window": window,
                "tool_selection": tool_selection,
                "context": [provider.name for provider in providers],
                "requires": tool_names(requires),
                "evidence": evidence,
                "notes": notes,
                "plan": plan,
                "route": route,
                "version": version,
            },
        )
        for spec in (model, small_model, fallback_model):
            if isinstance(spec, str):
                check_model(self, spec)
        check_tool_names(self)

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    def as_tool(
        self,
        description: str | None = None,
        *,
        share: _Share = 0.5,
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
            options: The other keywords are those of `@tool`.
        """
        owner = f"Agent {self.name!r} as a tool"
        check_options(owner, Agent.as_tool, locals())
        child = SubAgentSpec(
            agent=self.name, share=share, reads=item_names(owner, reads), writes=item_names(owner, writes)
        )
        function = request_function(self.name, self.instructions, self.input, description)
        return sub_agent_tool(self, function, child, options, writes=config_of(self).toolset.may_write)

    def for_each(
        self,
        items: Callable[..., Any],
        goal: Annotated[str, Field(pattern=r"\S"), "text that says what to do with each item"],
        *,
        at_once: Count = 10,
        share: _Share = 0.9,
        reads: Sequence[str] = (),
        **options: Unpack[SharedOptions],
    ) -> Tool[..., Any]:
        """A tool that runs this agent once for each item that a function lists. The item is that run's input.

        `items` is written like a read tool, and returns a mapping of ids to items, or a list of items with an `id`.
        A run that waits for a person does not count towards `at_once`.
        """
        owner = f"Agent {self.name!r} as a tool"
        check_options(owner, Agent.for_each, locals())
        child = SubAgentSpec(agent=self.name, share=share, reads=item_names(owner, reads), each=goal, at_once=at_once)
        return sub_agent_tool(self, items, child, options, writes=True)


def config_of(agent: Agent) -> AgentConfig:
    return agent.__surefoot__


def spec_of(agent: Agent, model: str = "", heartbeat: float = 0) -> AgentSpec:
    """Built on each call, because a user may add a hook or set an attribute after making the agent."""
    config = config_of(agent)
    tools = config.toolset.definitions(agent.tools)
    secret_input = secret_paths(schema_of(config.input)) if config.input else []
    return AgentSpec(
        agent=agent.name,
        instructions=agent.instructions,
        model=model,
        tools=tools,
        secret_input=secret_input,
        has_secrets=any([secret_input, *(tool.secret_arguments or tool.secret_results for tool in tools.values())]),
        budget=limits_of(agent.budget),
        heartbeat=heartbeat,
        output=schema_of(config.output) if config.output else None,
        on_failure=agent.on_failure,
        short_prompt=True,
        validators=bool(agent.validators),
        memory=agent.memory is not False,
        **config.spec_fields,
    )


def check_model(agent: Agent, spec: str) -> None:
    if spec != RULES:
        from_spec(spec)
    elif agent.rules is None:
        raise DefinitionError(f"Agent {agent.name!r} has no rules. Choose a model, such as anthropic:NAME.")


def check_tool_names(agent: Agent) -> None:
    spec, toolset = spec_of(agent), config_of(agent).toolset
    for name in spec.tools.keys() & built_ins(spec).keys():
        raise DefinitionError(f"{toolset.owner} has a tool with the name of the built-in action {name!r}. Rename it.")
    toolset.check_requires(spec.requires)


def _context_provider(owner: str, function: Callable[..., Any]) -> ToolImplementation:
    tool = implementation_of(function if isinstance(function, Tool) else Tool(function, {"effect": "read"}))
    if tool.policy.writes or tool.signature.required:
        raise DefinitionError(
            f"{owner} has the context provider {tool.name!r}, which writes or needs arguments. "
            "Make it a read that takes only `ctx`."
        )
    return tool


def _adapter(owner: str, name: str, kind: Any) -> TypeAdapter[Any] | None:
    if kind is None:
        return None
    try:
        if not isinstance(kind, type) and not hasattr(kind, "__args__"):
            raise TypeError
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        schema_of(adapter)
    except (PydanticUserError, TypeError):
        raise DefinitionError(
            f"{owner} has {name}={kind!r}. Pass a type that has a JSON form, such as a pydantic model."
        ) from None
    return adapter
