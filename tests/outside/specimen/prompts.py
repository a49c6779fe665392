"""The prompts that the scenarios ask for."""

import json

import mcp_types as types

from .asking import form
from .content import IMAGE, embedded, text

PROMPTS = {}


def add(name, function, *arguments):
    listed = [types.PromptArgument(name=argument, required=True) for argument in arguments]
    prompt = types.Prompt(name=name, description=name.replace("_", " "), arguments=listed)
    PROMPTS[name] = prompt, function


def said(*blocks):
    messages = [types.PromptMessage(role="user", content=block) for block in blocks]
    return types.GetPromptResult(messages=messages)


async def simple(visit):
    return said(text("Say something"))


async def with_arguments(visit):
    return said(text("Compare arg1='{arg1}' with arg2='{arg2}'".format_map(visit.arguments)))


async def with_resource(visit):
    return said(embedded(visit.arguments["resourceUri"], "Embedded text"), text("Sum this up"))


async def with_image(visit):
    return said(IMAGE, text("Describe this"))


async def with_input(visit):
    [reply] = await visit.ask(user_context=form("In which context?", context={"type": "string"}))
    return said(text(json.dumps(reply)))


add("test_simple_prompt", simple)
add("test_prompt_with_arguments", with_arguments, "arg1", "arg2")
add("test_prompt_with_embedded_resource", with_resource, "resourceUri")
add("test_prompt_with_image", with_image)
add("test_input_required_result_prompt", with_input)
