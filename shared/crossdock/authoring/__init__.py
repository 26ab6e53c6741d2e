"""Help with writing mappings: previews, examples, starters and the JSON Schema. None needs a Crossdock server."""
