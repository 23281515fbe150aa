-- Takes one worker's report of usage, unless it has been taken before. Returns 1 if it has not.
-- Every key starts with the prefix, whose hash tag is that of the worker's key, so all are in one slot.
local worker, prefix, sequence = KEYS[1], ARGV[1], tonumber(ARGV[2])
local bounds, rows, refusals, buckets = cjson.decode(ARGV[3]), cjson.decode(ARGV[4]), cjson.decode(ARGV[5]), cjson.decode(ARGV[6])

if sequence <= tonumber(redis.call("GET", worker) or 0) then
  return 0
end
redis.call("SET", worker, ARGV[2], "EX", bounds.worker_seconds)

local expiries = {}

local function add(key, name, totals)
  local count, tokens, cost = string.match(redis.call("HGET", key, name) or "0 0 0", "(%d+) (%d+) (%d+)")
  redis.call("HSET", key, name, string.format("%.0f %.0f %.0f", count + totals[1], tokens + totals[2], cost + totals[3]))
end

for _, row in ipairs(rows) do
  local part, sums, counts = prefix .. row.day .. ":" .. row.part, prefix .. row.day .. ":sums", prefix .. row.day .. ":counts"
  local name, sum = row.name, row.sum
  if redis.call("HEXISTS", part, name) == 0 then
    if tonumber(redis.call("HGET", counts, row.owner) or 0) >= bounds.tenant_rows then
      name, sum = row.among_subjects, row.among_subjects
    elseif row.models and redis.call("HINCRBY", counts, row.models, 1) > bounds.model_rows then
      name = row.among_models
    end
    if redis.call("HEXISTS", part, name) == 0 then
      redis.call("HINCRBY", counts, row.owner, 1)
    end
  end
  add(part, name, row.totals)
  add(sums, sum, row.totals)
  expiries[part], expiries[sums], expiries[counts] = row.expires, row.expires, row.expires
end
for key, time in pairs(expiries) do
  redis.call("EXPIREAT", key, time)
end

local now, routes = redis.call("TIME")[1], prefix .. "refusing"
for _, refusal in ipairs(refusals) do
  local list = prefix .. "refusals:" .. refusal[1]
  redis.call("LPUSH", list, refusal[2])
  redis.call("LTRIM", list, 0, bounds.refusals - 1)
  redis.call("EXPIRE", list, bounds.refusal_seconds)
  redis.call("ZADD", routes, now, refusal[1])
end
if #refusals > 0 then
  redis.call("ZREMRANGEBYRANK", routes, 0, -bounds.routes - 1)
  redis.call("EXPIRE", routes, bounds.refusal_seconds)
end

for _, bucket in ipairs(buckets) do
  redis.call("INCRBY", prefix .. "refused:" .. bucket[1], bucket[2][1])
  redis.call("EXPIRE", prefix .. "refused:" .. bucket[1], bucket[2][2])
end
return 1
