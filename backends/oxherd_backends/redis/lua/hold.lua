-- Renew locks, and take back those that expired while their job stayed active.
-- KEYS: active, stalled. ARGV: key prefix, lock ms, cancel prefix, then id, token and starts of each job.
-- Returns for each job 0 (kept), 1 (lost) or 2 (kept, and asked to cancel).
local call = redis.call
local answers = {}
for i = 4, #ARGV, 3 do
  local id, token, starts = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local job = ARGV[1] .. id
  local lock = call('GET', job .. ':lock')
  local answer = 1
  if lock == ARGV[3] .. token then
    answer = 2
  elseif lock == token or (not lock and call('HGET', job, 'ats') == starts and call('LPOS', KEYS[1], id)) then
    answer = 0
  end
  if answer ~= 1 then
    -- This write comes first: Redis lets it, and all that follow, through when it is out of memory.
    call('SREM', KEYS[2], id)
    call('SET', job .. ':lock', token, 'PX', ARGV[2])
  end
  answers[#answers + 1] = answer
end
return answers
