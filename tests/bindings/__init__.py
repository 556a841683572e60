"""Tests the Python and Java bindings and the Rust examples, as their users build and call them."""
