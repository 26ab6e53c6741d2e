"""`crossdock serve`: the HTTP API, the pages, webhooks and the scheduler."""
