-- What one process says of itself, and the queue and start of each job that it runs.
-- KEYS: its hash, and its hash of jobs under the present name and under that of older versions.
local jobs = {}
for index = 2, 3 do
  for _, text in ipairs(tolerant('HVALS', KEYS[index]) or {}) do
    local work = fields(text)
    if type(work.queue) == 'string' then
      jobs[#jobs + 1] = {work.queue, tostring(tonumber(work.run_at) or 0)}
    end
  end
end

local info, queues = fields(tolerant('HGET', KEYS[1], 'info')), {}
local function each(value) return pairs(type(value) == 'table' and value or {}) end
for _, queue in each(info.queues) do queues[#queues + 1] = tostring(queue) end
for _, capsule in each(info.capsules) do
  for queue in each(type(capsule) == 'table' and capsule.weights) do queues[#queues + 1] = tostring(queue) end
end
local quiet = tolerant('HGET', KEYS[1], 'quiet')
return {type(info.hostname) == 'string' and info.hostname or '', queues, jobs, quiet == 'true' or quiet == '1'}
