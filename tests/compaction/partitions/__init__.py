"""Tests compaction of partitioned tables: transforms, partition values and changes of spec."""
