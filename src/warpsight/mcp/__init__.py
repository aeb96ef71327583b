"""A Model Context Protocol server over the API. Only `server` imports the SDK.

Each tool is a plain function. Its docstring and annotations are what the agent reads, and it returns a small JSON
object whose `left_out` says what did not fit and how to get it.
"""
