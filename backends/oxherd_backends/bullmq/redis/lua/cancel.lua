-- Mark a job's lock, if one of our workers holds it. A mark for the job outranks one for the attempt.
-- KEYS: the job, its lock. ARGV: token prefix, cancel prefix, 1 for only this attempt, a cancelled job's reason.
local lock = redis.call('GET', KEYS[2]) or ''
local function after(prefix) return lock:sub(1, #prefix) == prefix and lock:sub(#prefix + 1) end
local ofAttempt = ARGV[2] .. 'attempt:'
local token = after(ARGV[1]) and lock or after(ofAttempt)
if not token then return after(ARGV[2]) and 1 or 0 end
-- Its worker may have taken the mark off, and be about to fail it.
if redis.call('HGET', KEYS[1], 'defa') == ARGV[4] then return 1 end
redis.call('SET', KEYS[2], (ARGV[3] == '1' and ofAttempt or ARGV[2]) .. token, 'KEEPTTL')
-- If its worker dies, the next one fails the job without running it.
if ARGV[3] ~= '1' and redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], 'defa', ARGV[4]) end
return 1
