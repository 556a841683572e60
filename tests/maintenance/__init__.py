"""Tests the upkeep of many local tables: patterns, the policy, history, `inspect` and `doctor`.

It also tests which tables are refused, and the statements for Athena and Spark.
"""
