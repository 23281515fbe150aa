-- The same as QuotaBucket::settle in shared/src/hub/bucket.rs, which says why.
local account, index, owned = KEYS[1], KEYS[2], KEYS[3]
local name, holder_field, label = ARGV[1], "r:" .. ARGV[2], ARGV[3]
local sequence, limit, window = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local need, want = tonumber(ARGV[7]), tonumber(ARGV[8])
local returned, returned_window = tonumber(ARGV[9]), tonumber(ARGV[10])
local prefix, most_owned = ARGV[11], tonumber(ARGV[12])

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call("HMGET", account, "ends", "leased", "holders", holder_field)
local ends, leased, holders = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
local holder = stored[4]

-- Of the tenant's accounts that end soonest, the emptiest goes.
local function evict_one()
  local victim, least = nil, math.huge
  for _, other in ipairs(redis.call("ZRANGE", owned, 0, 7)) do
    local level = redis.call("HMGET", prefix .. other, "leased", "limit")
    local utilization = (tonumber(level[1]) or 0) / math.max(tonumber(level[2]) or 1, 1)
    if utilization < least then
      victim, least = other, utilization
    end
  end
  redis.call("ZREM", owned, victim)
  redis.call("ZREM", index, victim)
  return redis.call("DEL", prefix .. victim)
end

local evicted = 0
if ends <= now then
  if want == 0 then
    return { 0, limit, 0, 0, 0 }
  end
  ends, leased, holders, holder = now + window, 0, 0, false
  redis.call("DEL", account)
  redis.call("HSET", account, "ends", ends)
  redis.call("PEXPIREAT", account, ends)
  for _, names in ipairs({ index, owned }) do
    -- A month's accounts all end at once, and removing them in one go would hold up the store.
    local ended = redis.call("ZRANGEBYSCORE", names, 0, now, "LIMIT", 0, 100)
    redis.call("ZREM", names, name, unpack(ended))
  end
  if redis.call("ZCARD", owned) >= most_owned then
    evicted = evict_one()
  end
  for _, names in ipairs({ index, owned }) do
    redis.call("ZADD", names, ends, name)
    if redis.call("PTTL", names) < window then
      redis.call("PEXPIREAT", names, ends)
    end
  end
end

local last_sequence, granted, held = string.match(holder or "0 0 0", "(%d+) (%d+) (%d+)")
last_sequence, granted, held = tonumber(last_sequence), tonumber(granted), tonumber(held)
if sequence > last_sequence then
  holders = holders + (holder and 0 or 1)
  returned = returned_window == ends and math.min(returned, held) or 0
  local available = math.max(limit - (leased - returned), 0)
  granted = math.min(math.max(math.min(want, math.floor(available / (holders + 1))), need), available)
  leased = leased - returned + granted
  holder = string.format("%.0f %.0f %.0f", sequence, granted, held - returned + granted)
  redis.call("HSET", account, "leased", leased, "limit", limit, "holders", holders, holder_field, holder)
  if label ~= "" then
    redis.call("HSET", account, "label", label)
  end
elseif sequence < last_sequence then
  granted = 0
end
return { granted, math.max(limit - leased, 0), ends, ends - now, evicted }
