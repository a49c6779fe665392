"""Kicks off the page's crew with a model that makes the ordered calls, turn by turn."""

from hosting import ORDERS, hand_back

# isort: split
import json

import app
from crewai import BaseLLM

TURNS = iter(ORDERS["turns"])
IS_NATIVE = ORDERS.get("protocol", "native") == "native"
offered, told = [], []


class Scripted(BaseLLM):
    def supports_function_calling(self):
        return IS_NATIVE

    def call(self, messages, tools=None, **_):
        offered.append(tools or messages[0]["content"])
        told.extend(_latest_answers(messages))
        turn = next(TURNS, None)
        if turn == "fail":
            raise RuntimeError("the model is overloaded")
        if turn is None:
            return "Done" if IS_NATIVE else "Thought: I know\nFinal Answer: Done"
        return _as_calls(turn, len(offered)) if IS_NATIVE else _as_text(*turn)


def _as_calls(turn, number):
    return [
        {
            "id": f"call-{number}-{place}",
            "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
        }
        for place, call in enumerate(turn)
    ]


def _as_text(call):
    return f"Thought: I act\nAction: {call['name']}\nAction Input: {json.dumps(call['args'])}"


def _latest_answers(messages):
    said = [one for one in messages if one["role"] == "assistant"]
    if not said:
        return []
    if not IS_NATIVE:
        return [said[-1]["content"].partition("Observation: ")[2]]
    answers = {one.get("tool_call_id"): one["content"] for one in messages}
    return [answers[call["id"]] for call in said[-1]["tool_calls"]]


app.handle(ORDERS.get("ticket", "ticket-1"), "Settle it", Scripted(model="scripted"))
hand_back(offered=offered[0], told=told)
