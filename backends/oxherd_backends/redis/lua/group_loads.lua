-- Each group's name, waiting and running jobs, and its rate window's count and time left. It sorts first,
-- or new jobs of a paused group would wake a pod. Returns nothing while more is left to sort, unless ARGV[2] is 1.
if sortIntoGroups() and ARGV[2] ~= '1' then return false end
releaseTheGone()
local names, seen, entries = {}, {}, 0
for _, set in ipairs({'held', 'limited', 'ready'}) do
  for _, name in ipairs(call('ZRANGE', ours .. set, 0, 9999)) do
    if not seen[name] then
      names[#names + 1], seen[name], entries = name, true, entries + call('ZCARD', ours .. 'jobs:' .. name)
    end
  end
end
-- Removed jobs leave entries, which would count as held and keep pods from waking for other groups.
-- Finding them reads every entry, so it rests for a millisecond for each 20.
local hasStale = entries > call('ZCOUNT', prefix .. 'prioritized', '-inf', '(0')
local purging = hasStale and call('SET', ours .. 'purged', 1, 'NX', 'PX', math.ceil(entries / 20))
local loads = {}
for _, name in ipairs(names) do
  local jobs, rate = ours .. 'jobs:' .. name, ours .. 'rate:' .. name
  if purging then call('ZINTERSTORE', jobs, 2, jobs, prefix .. 'prioritized', 'WEIGHTS', 1, 0) end
  local waiting = name ~= '' and call('ZCARD', jobs) or 0
  if waiting > 0 then
    local running, started = call('HGET', ours .. 'load', name), call('GET', rate)
    loads[#loads + 1] = {name, waiting, tonumber(running) or 0, tonumber(started) or 0, call('PTTL', rate)}
  end
end
return loads
