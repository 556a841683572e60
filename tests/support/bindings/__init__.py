"""Builds the Python and Java bindings as their users get them, and runs programs on them."""
