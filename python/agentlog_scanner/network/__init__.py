"""Requests, mail and remote tools, each recorded so that a later run can be served it."""
