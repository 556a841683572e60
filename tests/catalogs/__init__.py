"""One suite that every catalog passes, and what only a REST catalog has."""
