-- Set fields, and remove those whose value is empty. It follows despite_memory.lua and set_fields.lua.
-- KEYS: the notes. ARGV: their key again, how many milliseconds they last, and then names and values.
setFields(KEYS[1], 3)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
