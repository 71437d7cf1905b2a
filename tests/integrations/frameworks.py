"""Each real framework behind one interface, with a scripted model.

A script is a list of turns, and a turn is a list of (call id, tool, arguments). Every `start` and `resume` builds a new
agent from stored JSON, as another process would. The imports are in functions, so that collecting tests stays quick.
"""

import asyncio
import json


class Framework:
    def __init__(self, guard, conversation="chat", **options):
        self.guard, self.conversation, self.options = guard, conversation, options
        self.script, self.heard, self.paused, self.stored = [], [], [], None

    def next_turn(self, heard):
        self.heard = heard
        return self.script.pop(0) if self.script else []

    async def start(self, *script):
        self.script = list(script)
        await self.run(None)
        return self.heard

    async def resume(self, verdict, detail=None):
        """The verdict is "approve", "edit", "reject", or "inbox" if the ask was answered there."""
        await self.run((verdict, detail))
        return self.heard


class PydanticAI(Framework):
    async def run(self, answer):
        import pydantic_ai as p
        from pydantic_ai.models.function import FunctionModel

        from surefoot.integrations.pydantic_ai import toolset

        def model(messages, _):
            heard = [str(part.content) for each in messages for part in each.parts if part.part_kind == "tool-return"]
            self.prompts = [part.content for each in messages for part in each.parts if part.part_kind == "user-prompt"]
            calls = [p.ToolCallPart(tool, arguments, id) for id, tool, arguments in self.next_turn(heard)]
            return p.ModelResponse(calls or [p.TextPart("Done.")])

        tools = [toolset(self.guard, **self.options)]
        agent = p.Agent(FunctionModel(model), toolsets=tools, output_type=[str, p.DeferredToolRequests])
        if answer is None:
            result = await agent.run("Go", conversation_id=self.conversation)
        else:
            verdict, detail = answer
            given = p.ToolDenied(detail) if verdict == "reject" else p.ToolApproved(override_args=detail)
            result = await agent.run(
                message_history=p.ModelMessagesTypeAdapter.validate_json(self.stored),
                deferred_tool_results=p.DeferredToolResults(approvals=dict.fromkeys(self.paused, given)),
            )
        self.stored = result.all_messages_json()
        self.paused = [call.tool_call_id for call in getattr(result.output, "approvals", ())]


class LangChain(Framework):
    """`create_agent`, with the sync `invoke`."""

    names_interrupt = True

    def reply(self, messages):
        from langchain_core.messages import AIMessage

        turn = self.next_turn([message.content for message in messages if message.type == "tool"])
        return AIMessage("Done.", tool_calls=[{"id": id, "name": tool, "args": args} for id, tool, args in turn])

    def graph(self, tools):
        from langchain.agents import create_agent
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Model(GenericFakeChatModel):
            def bind_tools(model, tools, **_):
                return model

            def _generate(model, messages, *_, **__):
                return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])

        return create_agent(Model(messages=iter(())), tools, checkpointer=self.stored)

    async def invoke(self, graph, input, config):
        return await asyncio.to_thread(graph.invoke, input, config)

    async def run(self, answer):
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command

        from surefoot.integrations.langchain import tools

        if answer is None:
            self.stored, input = InMemorySaver(), {"messages": [("user", "Go")]}
        else:
            verdict, detail = answer
            edited = {"name": self.paused[0].value["action_requests"][0]["name"], "args": detail}
            decisions = [{"type": verdict, "message": detail, "edited_action": edited}]
            resume = {self.paused[0].id: {"decisions": decisions}} if self.names_interrupt else {"decisions": decisions}
            input = None if verdict == "inbox" else Command(resume=resume)
        config = {"configurable": {"thread_id": self.conversation}}
        result = await self.invoke(self.graph(tools(self.guard, **self.options)), input, config)
        self.paused = result.get("__interrupt__", [])


class LangGraph(LangChain):
    """A plain `ToolNode`, with `ainvoke`. On a resume it runs each call of the turn again."""

    def graph(self, tools):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [self.reply(state["messages"])]})
        graph.add_node("tools", ToolNode(tools))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile(checkpointer=self.stored)

    async def invoke(self, graph, input, config):
        return await graph.ainvoke(input, config)


class OpenAIAgents(Framework):
    async def run(self, answer):
        from agents import Agent, RunConfig, Runner, RunState, set_trace_processors
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        from surefoot.integrations.openai_agents import tools

        def respond(call):
            heard = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
            calls = [function_call(tool, arguments, call_id=id) for id, tool, arguments in self.next_turn(heard)]
            return calls or [assistant_message("Done.")]

        set_trace_processors([])  # The default one sends traces to OpenAI.
        model = ScriptedModel([ModelStep.respond(respond)] * 9)
        agent, input = Agent("clerk", model=model, tools=tools(self.guard, **self.options)), "Go"
        if answer:
            input, (verdict, detail) = await RunState.from_json(agent, json.loads(self.stored)), answer
            for item in input.get_interruptions():
                input.reject(item, rejection_message=detail) if verdict == "reject" else input.approve(item)
        result = await Runner.run(agent, input, run_config=RunConfig(group_id=self.conversation))
        self.stored, self.paused = json.dumps(result.to_state().to_json()), result.interruptions


FRAMEWORKS = [PydanticAI, LangChain, LangGraph, OpenAIAgents]
