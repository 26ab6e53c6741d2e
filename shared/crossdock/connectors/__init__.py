"""The Source and Target protocols, then a folder per system."""
