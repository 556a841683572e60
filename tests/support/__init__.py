"""The helpers that more than one test folder uses. There are no tests here.

A test folder imports only from itself and from this package. Most tests start from `warehouse.py`,
which makes a local catalog, and `cli.py`, which runs the binary.
"""
