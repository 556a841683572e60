"""`tools/check-layers`, on small crates that break its rules."""
