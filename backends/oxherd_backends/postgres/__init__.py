"""BullMQ on PostgreSQL."""
