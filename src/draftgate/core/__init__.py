"""Actions, policy and the transition table. Nothing here does I/O, and time is an argument."""
