"""A real MySQL server."""
