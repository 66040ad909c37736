"""oxherd from-keda: ScaledObjects and ScaledJobs in, QueueServers and Workers out.

Every field is read through `Fields`, which remembers what was asked for. Whatever nothing asked for is
reported, so a field that a later KEDA adds is not dropped silently. Messages name fields and do not quote
their values, since any value may hold a password.
"""
