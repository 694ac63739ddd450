"""Captures the execution graph of an unmodified script, and reuses its trusted steps.

`agentlog run` sends this package to the interpreter over a pipe, and `boot` starts it. Imports
point down this list only:

- `main`, `loader`: start the script, and instrument each user module as it is imported.
- `network`: HTTP, model calls, mail and MCP.
- `steps`: calls and statements, the edges between them, and reuse.
- `world`: files, databases, the network, output, the clock: all that is not a value.
- `past`: asks what an earlier run did, and for leave to cause an effect.
- `observations`: notes what has just happened in the steps that are running.
- `values`: digests, encodings and previews.
- `code`: the rewrite of a module, and what can be told from its text.
- `context`, `channel`, `libraries`, `patch`: the ground that the rest stands on.
- `activity`: what one running step has seen and done.
"""
