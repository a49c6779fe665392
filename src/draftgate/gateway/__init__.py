"""The use cases, and the workers behind them."""

from draftgate.gateway.gateway import Gateway

__all__ = ["Gateway"]
