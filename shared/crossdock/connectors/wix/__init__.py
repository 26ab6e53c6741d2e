"""The wix connector."""
