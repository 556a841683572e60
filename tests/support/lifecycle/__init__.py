"""Tables and checks for the steps that follow clean-up, such as row retention and erasure."""
