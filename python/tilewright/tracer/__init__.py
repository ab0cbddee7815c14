"""Turns a Python function's syntax into calls of the builder.

`source` finds the function's syntax tree, `rewrite` routes its control flow and assignments through a `Frame`, and
running the result records the kernel.
"""
