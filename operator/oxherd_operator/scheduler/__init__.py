"""The scheduler: keeps the schedules in one backend equal to its QueueServer's JobSchedulers."""
