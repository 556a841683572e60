"""A catalog of each kind behind one interface, and the proxies in front of a REST catalog."""
