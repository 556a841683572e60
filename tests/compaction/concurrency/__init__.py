"""Tests compaction while other writers commit to the same table."""
