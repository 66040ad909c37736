"""Listing, showing and acting on queues and jobs, either directly or through a scheduler pod."""
