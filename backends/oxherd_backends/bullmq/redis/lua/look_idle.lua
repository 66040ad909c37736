-- What an idle worker checks now and then. It follows older_client.lua. KEYS: wait. ARGV: key prefix, now.
mendWaitingLists(KEYS[1])
markAsUsed(ARGV[1])
return noteOlderClient(ARGV[1], tonumber(ARGV[2]))
