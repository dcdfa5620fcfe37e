"""Settings: their sources, their types, and the order in which they override one another."""
