"""The rewrite of user code, and what can be told without running it."""
