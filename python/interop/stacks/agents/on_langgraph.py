import asyncio
import sys
from datetime import datetime

import shop
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def open_ticket(note: str, config: RunnableConfig) -> str:
    """Opens a ticket."""
    return shop.insert_ticket(note)


@tool("send_mail")
def mail(note: str) -> str:
    """Mails the customer."""
    return shop.post_mail(note)


@tool
def look_up(note: str) -> str:
    """Lists the amounts of the orders."""
    return "40 60"


@tool
def refund(note: str) -> str:
    """Works out the refund."""
    return shop.total(note)


TOOLS = [open_ticket, mail, look_up, refund]
QUESTION = {"messages": [("user", "Refund order 7")]}


def prompt():
    return f"Be brief. It is {datetime.now()}."


def call_model(state):
    model = ChatOpenAI(model="m").bind_tools(TOOLS)
    return {"messages": [model.invoke([("system", prompt()), *state["messages"]])]}


async def streamed():
    agent = create_agent(ChatAnthropic(model="m"), TOOLS, system_prompt=prompt())
    async for kind, piece in agent.astream(QUESTION, stream_mode=["messages", "values"]):
        if kind == "values":
            state = piece
    return state


if "stream" in sys.argv:
    final = asyncio.run(streamed())
else:
    graph = StateGraph(MessagesState).add_node(call_model).add_node("tools", ToolNode(TOOLS))
    graph.add_edge(START, "call_model").add_edge("tools", "call_model")
    graph.add_conditional_edges("call_model", tools_condition)
    final = graph.compile(InMemorySaver()).invoke(QUESTION, {"configurable": {"thread_id": "7"}})
print(final["messages"][-1].text)
