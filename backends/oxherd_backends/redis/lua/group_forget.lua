-- Remove what group_sort.lua keeps, once a queue has no jobs. ARGV: key prefix.
local ours = ARGV[1] .. 'oxherd:'
for _, set in ipairs({'held', 'limited', 'ready'}) do
  for _, name in ipairs(redis.call('ZRANGE', ours .. set, 0, -1)) do redis.call('UNLINK', ours .. 'jobs:' .. name) end
  redis.call('UNLINK', ours .. set)
end
redis.call('UNLINK', ours .. 'running', ours .. 'load', ours .. 'state')
