-- Set fields of a queue's meta data, or remove those whose value is empty, and wake a worker. It follows set_fields.lua.
-- KEYS: meta, marker, and the groups' state, held and limited. ARGV: names and values.
setFields(KEYS[1], 1)
redis.call('ZADD', KEYS[2], 0, '0')
-- New settings may free any group, which takes many steps. If the caller dies first, whoever next counts
-- the groups finds this mark.
if redis.call('EXISTS', KEYS[4], KEYS[5]) > 0 then return redis.call('HINCRBY', KEYS[3], 'changed', 1) end
return false
