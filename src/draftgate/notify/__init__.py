"""Telling people and programs about actions: the outbox, its couriers, and the channels."""

from draftgate.notify.channel import Channel, Message, Undelivered
from draftgate.notify.notifier import Notifier

__all__ = ["Channel", "Message", "Notifier", "Undelivered"]
