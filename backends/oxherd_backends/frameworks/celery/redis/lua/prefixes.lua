-- For each queue, the length of the key prefix that its name seems to begin with, or 0.
-- An application keeps its bindings under its prefix, also while none of its workers runs.
-- ARGV: the configured prefix, what precedes an exchange's name in a key, the control exchange, the queues.
local function exists(...) return (tonumber(redis.pcall('EXISTS', ...)) or 0) > 0 end

local function prefix_length(queue)
  if exists(ARGV[1] .. ARGV[2] .. queue) then return 0 end
  for length = 1, #queue - 1 do
    local bindings = ARGV[1] .. queue:sub(1, length) .. ARGV[2]
    local key = bindings .. queue:sub(length + 1)
    local may = not redis.acl_check_cmd or redis.acl_check_cmd('EXISTS', key)
    if may and exists(key, bindings .. ARGV[3]) then return length end
  end
  return 0
end

local lengths = {}
for index = 4, #ARGV do lengths[index - 3] = prefix_length(ARGV[index]) end
return lengths
