"""The sapb1 connector."""
