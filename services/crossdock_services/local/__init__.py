"""Crossdock on one machine: private servers, the supervisor behind `up`, and the demo."""
