"""The promises of docs/safety.md, held against the real binary on local tables."""
