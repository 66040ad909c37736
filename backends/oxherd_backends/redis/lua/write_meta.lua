-- Set fields of a queue's meta data, or remove those whose value is empty, and wake a worker.
-- KEYS: meta, marker, and the groups' ready, held and limited. ARGV: names and values.
for i = 1, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
-- New settings may free any group.
redis.call('ZUNIONSTORE', KEYS[3], 3, KEYS[3], KEYS[4], KEYS[5], 'WEIGHTS', 1, 0, 0)
redis.call('DEL', KEYS[4], KEYS[5])
redis.call('ZADD', KEYS[2], 0, '0')
