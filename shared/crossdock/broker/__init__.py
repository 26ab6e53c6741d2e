"""RabbitMQ, which moves the work: topology, messages, and the one consume-retry-park loop."""
