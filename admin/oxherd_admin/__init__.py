"""Listing, showing and acting on queues and jobs."""
