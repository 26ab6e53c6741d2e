"""Crossdock syncs business records between systems."""
