-- Set fields, and remove those whose value is empty. It follows despite_memory.lua.
-- KEYS: the notes. ARGV: their key again, how many milliseconds they last, and then names and values.
for i = 3, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
