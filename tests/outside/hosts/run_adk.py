"""Runs the page's agent with a model that makes the ordered calls, or resumes its last run."""

from hosting import ORDERS, die, hand_back

# isort: split
import asyncio

from app import root_agent
from google.adk import Runner
from google.adk.agents.run_config import RunConfig, ToolThreadPoolConfig
from google.adk.apps import App, ResumabilityConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part

TURNS = iter(ORDERS.get("turns", []))
WHOSE = {"user_id": "clerk", "session_id": "chat-81"}
offered, told = [], []


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        [tool] = llm_request.config.tools
        offered[:] = [one.model_dump(exclude_none=True) for one in tool.function_declarations]
        answers = (part.function_response for part in llm_request.contents[-1].parts)
        told.extend(one.response for one in answers if one)
        # As with Gemini, the calls come without ids, and ADK makes some up.
        parts = [Part.from_function_call(**call) for call in next(TURNS, [])]
        yield LlmResponse(content=Content(role="model", parts=parts or [Part(text="Done")]))


async def main():
    root_agent.model = Scripted(model="scripted")
    if ORDERS.get("dies_after_the_tool"):
        root_agent.after_tool_callback = die
    resumable = ResumabilityConfig(is_resumable=True)
    app = App(name="desk", root_agent=root_agent, resumability_config=resumable)
    sessions = SqliteSessionService("sessions.db")
    if session := await sessions.get_session(app_name="desk", **WHOSE):
        start = {"invocation_id": session.events[-1].invocation_id}
    else:
        await sessions.create_session(app_name="desk", **WHOSE)
        start = {"new_message": Content(role="user", parts=[Part(text="Settle it")])}
    pool = ToolThreadPoolConfig() if ORDERS.get("threads") else None
    config = RunConfig(tool_thread_pool_config=pool)
    async with Runner(app=app, session_service=sessions) as runner:
        events = [one async for one in runner.run_async(**WHOSE, **start, run_config=config)]
    call_ids = [call.id for event in events for call in event.get_function_calls()]
    hand_back(offered=offered, told=told, call_ids=call_ids)


asyncio.run(main())
