"""Whether a PostgreSQL URL asks for TLS. It imports no client library, so that settings can use it."""

# The weakest sslmode that meets each demand.
DEMANDS = {
    ("ssl", "true"): "require",
    ("ssl", "require"): "require",
    ("sslnegotiation", "direct"): "require",
    ("sslaccept", "strict"): "verify-full",
    # asyncpg has no channel binding. A verified certificate also keeps out a man in the middle.
    ("channel_binding", "require"): "verify-full",
}
_MODES_WITH_TLS = ("require", "no-verify", "verify-ca", "verify-full")


def asks_for_tls(query: dict[str, str]) -> bool:
    demands = [*DEMANDS, ("sslrootcert", "system"), *(("sslmode", mode) for mode in _MODES_WITH_TLS)]
    return any(query.get(name, "").lower() == value for name, value in demands)
