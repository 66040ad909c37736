"""Connecting to RabbitMQ, for its own driver and for Celery's."""
