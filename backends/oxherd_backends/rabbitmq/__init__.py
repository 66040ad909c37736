"""RabbitMQ, with quorum queues."""
