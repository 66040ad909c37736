-- BullMQ's pause or resume, which leaves the jobs where every version finds them. KEYS and ARGV are its own,
-- then the key prefix and now. It follows older_client.lua. Returns whether it must be called again.
local base = ARGV[3]
redis.call('DEL', base .. 'oxherd-nothing')  -- deleting a queue begins with a pause: see despite_memory.lua
if not joinWaitingLists(base) then return true end
bullmq(KEYS, ARGV)
markAsUsed(base)
-- Bull reads only its own flag, and would go on adding to the list that it last knew.
if ARGV[1] == 'resumed' then
  redis.call('DEL', base .. 'meta-paused')
elseif noteOlderClient(base, tonumber(ARGV[4])) == 'Bull' then
  redis.call('SET', base .. 'meta-paused', 'oxherd')
end
waitingList(base .. 'wait')
return false
