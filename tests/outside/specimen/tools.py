"""The tools that the scenarios call. Each is listed under its function's name, after `test_`."""

import json

import anyio
import mcp_types as types
from mcp.server.subscriptions import InMemorySubscriptionBus, PromptsListChanged, ToolsListChanged

from . import prompts
from .asking import form, sample
from .content import IMAGE, embedded, silence, text

STRING = {"type": "string"}
WHO = form("What is your name?", name=STRING)

TOOLS = {}
changes = InMemorySubscriptionBus()


def add(name, function, *arguments, **keywords):
    schema = {"type": "object", "properties": dict.fromkeys(arguments, STRING), **keywords}
    description = name.replace("_", " ")
    tool = types.Tool(name=name, description=description, input_schema=schema)
    TOOLS[name] = tool, function


def tool(*arguments):
    return lambda function: add(f"test_{function.__name__}", function, *arguments)


def answer(*content, is_error=False):
    blocks = [text(block) if isinstance(block, str) else block for block in content]
    return types.CallToolResult(content=blocks, is_error=is_error)


def fixed(name, *content, is_error=False):
    async def function(visit):
        return answer(*content, is_error=is_error)

    add(f"test_{name}", function)


def asking(name, **requests):
    async def function(visit):
        return answer(f"The client answered {json.dumps(await visit.ask(**requests))}")

    add(f"test_{name}", function)


def options(**titles):
    return [{"const": value, "title": title} for value, title in titles.items()]


fixed("simple_text", "This is a simple text response for testing.")
fixed("image_content", IMAGE)
fixed("audio_content", silence())
fixed("embedded_resource", embedded("test://embedded-resource", "Embedded text"))
fixed(
    "multiple_content_types",
    "Text, an image and a resource",
    IMAGE,
    embedded("test://mixed-content-resource", "{}", "application/json"),
)
fixed("error_handling", "This tool always fails", is_error=True)

asking("streaming_elicitation", user_name=WHO)
asking("missing_capability", greeting=sample("Greet me"))
asking("input_required_result_elicitation", user_name=WHO)
asking("input_required_result_tampered_state", user_name=WHO)
asking("input_required_result_sampling", capital_question=sample("What is the capital of France?"))
asking("input_required_result_list_roots", client_roots=types.ListRootsRequest())
asking(
    "input_required_result_multiple_inputs",
    user_name=WHO,
    greeting=sample("Greet me"),
    client_roots=types.ListRootsRequest(),
)
asking(
    "elicitation_sep1034_defaults",
    profile=form(
        "Check these defaults",
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
)
asking(
    "elicitation_sep1330_enums",
    choices=form(
        "Choose",
        untitledSingle={"type": "string", "enum": ["option1", "option2"]},
        titledSingle={"type": "string", "oneOf": options(value1="First", value2="Second")},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        untitledMulti={
            "type": "array",
            "items": {"type": "string", "enum": ["option1", "option2"]},
        },
        titledMulti={"type": "array", "items": {"anyOf": options(value1="First", value2="Second")}},
    ),
)


@tool("prompt")
async def sampling(visit):
    [reply] = await visit.ask(reply=sample(visit.arguments["prompt"]))
    return answer(f"LLM response: {reply['content']['text']}")


@tool("message")
async def elicitation(visit):
    [reply] = await visit.ask(reply=form(visit.arguments["message"], username=STRING, email=STRING))
    return answer(f"User response: {json.dumps(reply)}")


@tool()
async def input_required_result_request_state(visit):
    await visit.ask(confirm=form("Please confirm", ok={"type": "boolean"}))
    return answer("state-ok" if visit.has_state else "The state was lost")


@tool()
async def input_required_result_multi_round(visit):
    [name] = await visit.ask(step1=WHO)
    [color] = await visit.ask(step2=form("Which colour do you like?", color=STRING))
    return answer(json.dumps([name, color]))


@tool()
async def input_required_result_capabilities(visit):
    wanted = {"user_name": WHO, "greeting": sample("Greet me")}
    possible = {key: request for key, request in wanted.items() if visit.can_answer(request)}
    return answer(json.dumps(await visit.ask(**possible)))


@tool()
async def tool_with_progress(visit):
    for done in (0, 50, 100):
        await visit.ctx.session.report_progress(done, 100)
        await work()
    return answer("Done")


async def logging(visit):
    for stage in ("execution started", "processing data", "execution completed"):
        await visit.ctx.session.send_log_message(
            "info", f"Tool {stage}", related_request_id=visit.ctx.request_id
        )
        await work()
    return answer("Done")


add("test_tool_with_logging", logging)
add("test_logging_tool", logging)


async def work():
    """The scenarios ask for this much time between notifications."""
    await anyio.sleep(0.05)


@tool()
async def trigger_tool_change(visit):
    fixed(f"added_{len(TOOLS)}", "Added while running")
    await changes.publish(ToolsListChanged())
    return answer("Added a tool")


@tool()
async def trigger_prompt_change(visit):
    prompts.add(f"test_added_{len(prompts.PROMPTS)}", prompts.simple)
    await changes.publish(PromptsListChanged())
    return answer("Added a prompt")


async def echo(visit):
    return answer(json.dumps(visit.arguments))


add("test_header_argument", echo, properties={"region": {**STRING, "x-mcp-header": "Region"}})
add(
    "json_schema_2020_12_tool",
    echo,
    **{
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
)
