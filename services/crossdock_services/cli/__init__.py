"""The crossdock command. A command imports what it needs when it runs, so that the others start quickly."""
