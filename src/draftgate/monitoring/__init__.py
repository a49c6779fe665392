"""Logs, metrics and spans. They hold identifiers and codes, and never content."""
