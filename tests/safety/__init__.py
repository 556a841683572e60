"""Tests the promises of docs/safety.md against the real binary, on local tables."""
