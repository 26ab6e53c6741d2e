"""Profiles, mappings and jobs: loading and checking."""
