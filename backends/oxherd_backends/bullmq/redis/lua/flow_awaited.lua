-- KEYS: children that a parent waits for. For each: 1 if it has failed or is gone, 2 if it waits for children of its
-- own, and otherwise 0.
local answers = {}
for i, key in ipairs(KEYS) do
  local addedAt, finishedAt, result = unpack(redis.call('HMGET', key, 'timestamp', 'finishedOn', 'returnvalue'))
  answers[i] = (not addedAt or (finishedAt and not result)) and 1 or 2 * redis.call('EXISTS', key .. ':dependencies')
end
return answers
