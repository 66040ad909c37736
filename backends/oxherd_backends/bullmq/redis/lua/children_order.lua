-- The record of the order of a job's children. KEYS: the job. ARGV: the record's field.
local parts = {}
for n = 1, tonumber(redis.call('HGET', KEYS[1], ARGV[1])) or 0 do
  parts[n] = redis.call('HGET', KEYS[1], ARGV[1] .. '.' .. n) or ''
end
return table.concat(parts)
