"""Tests of the built programs and bindings, used as their users use them. See docs/testing.md."""
