"""Tests snapshot expiry, orphan removal and manifest rewrites, alone and as steps of `maintain`.

The tables are on local disk, in a SQLite catalog.
"""
