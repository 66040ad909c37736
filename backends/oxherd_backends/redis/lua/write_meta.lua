-- Set fields of a queue's meta data, or remove those whose value is empty, and wake a worker.
-- KEYS: meta, marker. ARGV: names and values.
for i = 1, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
redis.call('ZADD', KEYS[2], 0, '0')
