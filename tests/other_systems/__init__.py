"""The real systems that share a lake with icepress: Paimon, delta-rs, and Spark's jobs."""
