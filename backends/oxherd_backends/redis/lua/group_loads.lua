-- Each group's name, waiting and running jobs, and its rate window's count and time left. It sorts first,
-- or new jobs of a paused group would wake a pod. Returns nothing while more is left to sort, unless ARGV[2] is 1.
if sortIntoGroups() and ARGV[2] ~= '1' then return false end
releaseTheGone()
local loads, seen = {}, {[''] = true}
for _, set in ipairs({'held', 'limited', 'ready'}) do
  for _, name in ipairs(call('ZRANGE', ours .. set, 0, 9999)) do
    local waiting, rate = not seen[name] and call('ZCARD', ours .. 'jobs:' .. name) or 0, ours .. 'rate:' .. name
    seen[name] = true
    if waiting > 0 then
      local running, started = call('HGET', ours .. 'load', name), call('GET', rate)
      loads[#loads + 1] = {name, waiting, tonumber(running) or 0, tonumber(started) or 0, call('PTTL', rate)}
    end
  end
end
return loads
