-- Publish a question on each control channel. Returns how many listen on each, and whether workers of
-- another database may be among them, since only the first channel's name has the database in it.
-- KEYS: the bindings of our reply exchange, our list of replies, the bindings of the control exchange.
-- ARGV: our binding, how many seconds it is kept, the database, then each channel and its message.
local sizes, on_shared = {redis.call('PUBLISH', ARGV[4], ARGV[5])}, 0
for index = 6, #ARGV, 2 do
  -- A user needs only the channel that the application uses. The check keeps denials out of the ACL log.
  local may = not redis.acl_check_cmd or redis.acl_check_cmd('PUBLISH', ARGV[index], '')
  local size = may and tonumber(redis.pcall('PUBLISH', ARGV[index], ARGV[index + 1])) or 0
  sizes[#sizes + 1], on_shared = size, on_shared + size
end
-- The binding expires, so late replies do not pile up once this process has ended.
if sizes[1] + on_shared > 0 then
  redis.call('SADD', KEYS[1], ARGV[1])
  redis.call('EXPIRE', KEYS[1], ARGV[2])
end
redis.call('DEL', KEYS[2])

local function has_workers_elsewhere()
  for database in redis.call('INFO', 'keyspace'):gmatch('db(%d+):') do
    if database ~= ARGV[3] then
      redis.call('SELECT', database)  -- for this script only
      if redis.call('EXISTS', KEYS[3]) == 1 then return true end
    end
  end
  return false
end
if on_shared == 0 then return {sizes, false} end
local could_look, found = pcall(has_workers_elsewhere)
return {sizes, not could_look or found}
