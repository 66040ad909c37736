-- Renew locks, and take back those that expired while their job stayed active.
-- KEYS: active, stalled. ARGV: key prefix, lock ms, cancel prefix, the stall note's field, a cancelled job's reason,
-- 1 if such a job's lock keeps its mark, and then the id, token, starts and stall note of each job.
-- Returns for each job 0 (kept), 1 (lost), 2 (kept, and asked to cancel), 3 (it no longer exists)
-- or 4 (kept, and asked to cancel the attempt).
local call = redis.call
local answers = {}
for i = 7, #ARGV, 4 do
  local id, token, starts, note = unpack(ARGV, i, i + 3)
  local job = ARGV[1] .. id
  local lock = call('GET', job .. ':lock')
  local answer = 1
  if call('EXISTS', job) == 0 then
    answer = 3
  elseif lock == ARGV[3] .. token then
    answer = 2
  elseif lock == ARGV[3] .. 'attempt:' .. token then
    answer = 4
  elseif lock == token or (not lock and call('HGET', job, 'ats') == starts and call('LPOS', KEYS[1], id)) then
    answer = 0
  end
  if answer ~= 1 and answer ~= 3 then
    if call('HGET', job, 'defa') == ARGV[5] then answer = 2 end
    local isMarked = answer == 2 and ARGV[6] == '1' and lock ~= token
    -- This write comes first: Redis lets it, and all that follow, through when it is out of memory.
    call('SREM', KEYS[2], id)
    call('SET', job .. ':lock', isMarked and ARGV[3] .. token or token, 'PX', ARGV[2])
    if note ~= '' then call('HSET', job, ARGV[4], note) end
  end
  answers[#answers + 1] = answer
end
return answers
