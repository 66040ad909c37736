-- Remove the oldest of some finished jobs, for as long as one step may take. It follows step.lua.
-- KEYS: completed or failed. ARGV: key prefix, finished by, added since, how many to pass over, how many at most.
-- Returns how many jobs it has removed, and how many it has kept.
local base, before, addedSince = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local skip, most = tonumber(ARGV[4]), tonumber(ARGV[5])
local oldest, removed, kept = rcall('ZRANGE', KEYS[1], skip, skip + most - 1, 'WITHSCORES'), 0, 0

local function isNeeded(parent, key)
  return rcall('SISMEMBER', parent .. ':dependencies', key) == 1 or rcall('ZSCORE', parent .. ':unsuccessful', key)
end

for i = 1, #oldest, 2 do
  if tonumber(oldest[i + 1]) > before then break end
  local key = base .. oldest[i]
  local addedAt, parent = unpack(rcall('HMGET', key, 'timestamp', 'parentKey'))
  if (tonumber(addedAt) or addedSince) < addedSince or (parent and isNeeded(parent, key)) then
    kept = kept + 1
  else
    removeJobKeys(key)
    removed = removed + rcall('ZREM', KEYS[1], oldest[i])
  end
  if not hasTime() then break end
end
return {removed, kept}
