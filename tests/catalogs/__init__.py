"""Tests what must hold on every catalog (SQLite, Glue and REST), and what only REST has."""
