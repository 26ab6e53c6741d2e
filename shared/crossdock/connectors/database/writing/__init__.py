"""The target and the writeback, written once for all databases."""
