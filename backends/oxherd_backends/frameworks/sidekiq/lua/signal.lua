-- Leave the signal ARGV[1] in each list in KEYS, for ARGV[2] seconds. A process takes one at each heartbeat.
for _, key in ipairs(KEYS) do
  redis.call('LPUSH', key, ARGV[1])
  redis.call('EXPIRE', key, ARGV[2])
end
