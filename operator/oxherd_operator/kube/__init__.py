"""The little of a Kubernetes client that the operator, the scheduler and the sidecar share.

It handles plain dicts over aiohttp. The official client's typed classes would cost each process
tens of megabytes and seconds of start-up, and there are two such processes for every QueueServer.
"""
