"""Finding out what a policy does before it is live: checking, explaining and replaying it."""
