"""Each module fits one agent framework to `draftgate.client.gate`, and decides nothing itself."""
