"""Tests the files and metadata that compaction writes, and that other engines can use them."""
