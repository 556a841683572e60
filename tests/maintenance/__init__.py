"""Looking after many local tables: patterns, the policy, history, `inspect` and `doctor`."""
