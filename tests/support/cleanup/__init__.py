"""Tables with a past, and a runner that checks what a command deleted from them."""
