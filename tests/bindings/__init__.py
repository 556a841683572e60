"""The Python and Java bindings, as their users build and call them."""
