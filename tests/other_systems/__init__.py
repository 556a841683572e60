"""Tests that icepress does no harm to Paimon's and delta-rs's tables, or to Spark's jobs."""
