"""Calls and statements as steps: their edges, their records, and their reuse."""
