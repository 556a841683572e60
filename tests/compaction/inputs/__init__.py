"""Tests the files that compaction reads: every format, type and schema, and damaged files."""
