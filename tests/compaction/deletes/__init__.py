"""Tests compaction of tables with equality deletes, position deletes and deletion vectors."""
