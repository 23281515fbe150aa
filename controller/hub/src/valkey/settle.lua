-- The same as QuotaBucket::settle in shared/src/hub/bucket.rs and sliding.rs, which say why.
local account, index, owned = KEYS[1], KEYS[2], KEYS[3]
local name, holder_field, label = ARGV[1], "r:" .. ARGV[2], ARGV[3]
local sequence, limit, window = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local need, want = tonumber(ARGV[7]), tonumber(ARGV[8])
local returned, returned_window = tonumber(ARGV[9]), tonumber(ARGV[10])
-- The length of a slot is 0 unless the window slides.
local prefix, most_owned, slot_length = ARGV[11], tonumber(ARGV[12]), tonumber(ARGV[13])

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local evicted = 0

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
  evicted = redis.call("DEL", prefix .. victim)
end

local function keep_until(ends)
  redis.call("HSET", account, "ends", ends)
  redis.call("PEXPIREAT", account, ends)
  for _, names in ipairs({ index, owned }) do
    -- A month's accounts all end at once, and removing them in one go would hold up the store.
    local ended = redis.call("ZRANGEBYSCORE", names, 0, now, "LIMIT", 0, 100)
    redis.call("ZREM", names, name, unpack(ended))
  end
  if redis.call("ZCARD", owned) >= most_owned then
    evict_one()
  end
  for _, names in ipairs({ index, owned }) do
    redis.call("ZADD", names, ends, name)
    if redis.call("PTTL", names) < ends - now then
      redis.call("PEXPIREAT", names, ends)
    end
  end
end

local function lease_size(leased, holders)
  local available = math.max(limit - leased, 0)
  return math.min(math.max(math.min(want, math.floor(available / (holders + 1))), need), available)
end

local function save(leased, holders, holder)
  redis.call("HSET", account, "leased", leased, "limit", limit, "holders", holders, holder_field, holder)
  if label ~= "" then
    redis.call("HSET", account, "label", label)
  end
end

local function settle_fixed()
  local stored = redis.call("HMGET", account, "ends", "leased", "holders", holder_field)
  local ends, leased, holders = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
  local holder = stored[4]
  if ends <= now then
    if want == 0 then
      return { 0, limit, 0, 0, 0, 0 }
    end
    ends, leased, holders, holder = now + window, 0, 0, false
    redis.call("DEL", account)
    keep_until(ends)
  end

  local last_sequence, granted, held = string.match(holder or "0 0 0", "(%d+) (%d+) (%d+)")
  last_sequence, granted, held = tonumber(last_sequence), tonumber(granted), tonumber(held)
  if sequence > last_sequence then
    holders = holders + (holder and 0 or 1)
    returned = returned_window == ends and math.min(returned, held) or 0
    granted = lease_size(leased - returned, holders)
    leased = leased - returned + granted
    save(leased, holders, string.format("%.0f %.0f %.0f", sequence, granted, held - returned + granted))
  elseif sequence < last_sequence then
    granted = 0
  end
  return { granted, math.max(limit - leased, 0), ends, ends - now, 0, evicted }
end

-- Returns how many holders are left.
local function forget_old_holders()
  local fields, holders = redis.call("HGETALL", account), 0
  for at = 1, #fields, 2 do
    if string.sub(fields[at], 1, 2) == "r:" then
      if now < tonumber(string.match(fields[at + 1], "%d+$")) + window then
        holders = holders + 1
      else
        redis.call("HDEL", account, fields[at])
      end
    end
  end
  return holders
end

local function settle_sliding()
  local stored = redis.call("HMGET", account, "slots", "holders")
  local slots, leased, holders = {}, 0, tonumber(stored[2]) or 0
  for ends, amount in string.gmatch(stored[1] or "", "(%d+):(%d+)") do
    if now < tonumber(ends) + window then
      slots[#slots + 1] = { ends = tonumber(ends), leased = tonumber(amount) }
      leased = leased + tonumber(amount)
    end
  end
  if #slots == 0 or slots[#slots].ends <= now then
    slots[#slots + 1] = { ends = now + slot_length, leased = 0 }
    holders = forget_old_holders()
    keep_until(now + slot_length + window)
  end
  local current = slots[#slots]

  local holder = redis.call("HGET", account, holder_field)
  local last_sequence, granted, held, held_slot = string.match(holder or "0 0 0 0", "(%d+) (%d+) (%d+) (%d+)")
  last_sequence, granted, held, held_slot = tonumber(last_sequence), tonumber(granted), tonumber(held), tonumber(held_slot)
  if sequence > last_sequence then
    holders = holders + (holder and 0 or 1)
    for _, slot in ipairs(slots) do
      if slot.ends == returned_window and slot.ends == held_slot then
        returned = math.min(returned, held)
        slot.leased, held, leased = slot.leased - returned, held - returned, leased - returned
      end
    end
    granted = lease_size(leased, holders)
    current.leased, leased = current.leased + granted, leased + granted
    held = (held_slot == current.ends and held or 0) + granted
    save(leased, holders, string.format("%.0f %.0f %.0f %.0f", sequence, granted, held, current.ends))
  elseif sequence < last_sequence or held_slot ~= current.ends then
    granted = 0
  end

  local texts, oldest = {}, current.ends
  for at, slot in ipairs(slots) do
    texts[at] = string.format("%.0f:%.0f", slot.ends, slot.leased)
    oldest = slot.leased > 0 and math.min(oldest, slot.ends) or oldest
  end
  redis.call("HSET", account, "slots", table.concat(texts, " "), "holders", holders)
  return { granted, math.max(limit - leased, 0), current.ends, current.ends - now, oldest + window - now, evicted }
end

return slot_length > 0 and settle_sliding() or settle_fixed()
