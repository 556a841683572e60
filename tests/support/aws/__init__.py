"""Stand-ins for AWS on loopback ports, with tables and a deployed stack on them."""
