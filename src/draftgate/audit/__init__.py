"""The sealed log: its formats, which need no database, and the sealer that writes it."""
