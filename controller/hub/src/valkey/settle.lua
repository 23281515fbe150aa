-- The same as QuotaBucket::settle_among in shared/src/hub/, which says why.
local account, index, owned, seats, hot_log = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local name, replica, label, prefix, kind, description = unpack(ARGV, 1, 6)
local holder_field = "r:" .. replica
local numbers = {}
for at = 7, #ARGV do
  numbers[at - 6] = tonumber(ARGV[at])
end
local sequence, limit, window, need, want, returned, returned_window = unpack(numbers, 1, 7)
local most_owned, slot_length, share, spent, closed_for, refundable = unpack(numbers, 8, 13)

local MAX_SEATS, MAX_ENTRIES, SHORTEST_WINDOW, SEATS_LAST = 16, 16384, 10000, 7200000
local CALL_IN, HAND_BACK, ROUNDING = 1500, 2200, 100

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

local function lease_size(taken, holders)
  local available = math.max(limit - taken, 0)
  return math.min(math.max(math.min(want - spent, math.floor(available / (holders + 1))), need - spent), available)
end

-- Returns the values of the account's fields that start with `start`, by the rest of their names.
local function fields_of(start)
  local fields, found = redis.call("HGETALL", account), {}
  for at = 1, #fields, 2 do
    if string.sub(fields[at], 1, #start) == start then
      found[string.sub(fields[at], #start + 1)] = fields[at + 1]
    end
  end
  return found
end

local function save(leased, holders, holder)
  redis.call("HSET", account, "leased", leased, "limit", limit, "holders", holders, holder_field, holder)
  if label ~= "" then
    redis.call("HSET", account, "label", label)
  end
end

-- Returns the seats whose shares are kept back: those that may yet give theirs up, and the others.
local function reserve(ends, hot_entry, hot_since)
  local fields, live, lost = share > 0 and redis.call("HGETALL", seats) or {}, 0, 0
  for at = 1, #fields, 2 do
    local lapses, joined = string.match(fields[at + 1], "^%d+ (%d+) (%d+)")
    local is_free = not lapses
      or tonumber(lapses) + window <= ends
      or (hot_entry and tonumber(joined) >= hot_entry)
      or redis.call("HEXISTS", account, "q:" .. fields[at]) == 1
    if not is_free then
      if now < tonumber(lapses) and not (hot_entry and now >= hot_since + CALL_IN) then
        live = live + 1
      else
        lost = lost + 1
      end
    end
  end
  return live, lost
end

local function log_as_hot(ends)
  for _, old in ipairs(redis.call("ZRANGE", hot_log, 0, 3)) do
    if tonumber(string.match(old, "%d+")) <= now then
      redis.call("ZREM", hot_log, old)
    end
  end
  if redis.call("ZCARD", hot_log) >= MAX_ENTRIES then
    local dropped_ends = tonumber(string.match(redis.call("ZPOPMIN", hot_log)[1], "%d+"))
    redis.call("HSET", seats, "!", math.max(tonumber(redis.call("HGET", seats, "!")) or 0, dropped_ends))
  end
  local entry = redis.call("HINCRBY", seats, "#", 1)
  redis.call("ZADD", hot_log, entry, string.format("%.0f %s", ends, description))
  redis.call("PEXPIRE", seats, SEATS_LAST)
  redis.call("PEXPIRE", hot_log, SEATS_LAST)
  redis.call("HSET", account, "hot", entry, "hot_since", now)
  return entry
end

local function another_has_spare()
  for other, spare_until in pairs(fields_of("s:")) do
    if other ~= replica and now < tonumber(spare_until) then
      return true
    end
  end
  return false
end

local function settle_fixed()
  local stored = redis.call("HMGET", account, "ends", "leased", "holders", holder_field, "hot", "hot_since")
  local ends, leased, holders = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
  local holder, hot_entry, hot_since = stored[4], tonumber(stored[5]), tonumber(stored[6])
  if ends <= now then
    if want == 0 then
      return { 0, limit, 0, 0, 0, 0, 0, 0 }
    end
    ends, leased, holders, holder, hot_entry = now + window, 0, 0, false, nil
    redis.call("DEL", account)
    keep_until(ends)
  end

  local last_sequence, granted, held = string.match(holder or "0 0 0", "(%d+) (%d+) (%d+)")
  last_sequence, granted, held = tonumber(last_sequence), tonumber(granted), tonumber(held)
  if sequence > last_sequence and closed_for > 0 and now + closed_for + ROUNDING >= ends then
    redis.call("HSET", account, "q:" .. replica, 1)
  end
  local live, lost = reserve(ends, hot_entry, hot_since)
  if sequence > last_sequence then
    holders = holders + (holder and 0 or 1)
    local gives_back = returned > 0
    returned = returned_window == ends and math.min(returned, held) or 0
    granted = spent + lease_size(leased - returned + spent + share * (live + lost), holders)
    leased = leased - returned + granted
    save(leased, holders, string.format("%.0f %.0f %.0f", sequence, granted, held - returned + granted))
    local has_spare = want > 0 and (granted > need or need == 0) and window >= SHORTEST_WINDOW
    if (refundable == 1 and granted > 0) or (refundable == 0 and has_spare) then
      redis.call("HSET", account, "s:" .. replica, now + HAND_BACK)
    elseif refundable == 0 and holder and (want > 0 or gives_back) then
      redis.call("HDEL", account, "s:" .. replica)
    end
    if share > 0 and not hot_entry and leased + share * (MAX_SEATS + lost) > limit then
      hot_entry = log_as_hot(ends)
    end
  elseif sequence < last_sequence then
    granted = 0
  end

  local remaining = math.max(limit - leased - share * lost, 0)
  local is_called_in = share > 0
    and hot_entry
    and redis.call("HEXISTS", account, "q:" .. replica) == 0
    and redis.call("HEXISTS", seats, replica) == 1
  local is_pending = remaining <= share * live and (remaining > 0 or another_has_spare())
  return { granted, remaining, ends, ends - now, 0, is_called_in and 1 or 0, is_pending and 1 or 0, evicted }
end

-- A holder's last number is when its lease ends. Returns the holders whose leases end after `time_ms`.
local function holders_after(time_ms)
  local kept, count = fields_of("r:"), 0
  for other, holder in pairs(kept) do
    if time_ms < tonumber(string.match(holder, "%d+$")) then
      count = count + 1
    else
      kept[other] = nil
      redis.call("HDEL", account, "r:" .. other)
    end
  end
  return kept, count
end

local function settle_in_flight()
  local holders, count = holders_after(now)
  local others = 0
  for other, holder in pairs(holders) do
    others = others + (other == replica and 0 or tonumber(string.match(holder, " (%d+)")))
  end
  local last_sequence, held, ends = string.match(holders[replica] or "0 0 0", "(%d+) (%d+) (%d+)")
  last_sequence, held, ends = tonumber(last_sequence), tonumber(held), tonumber(ends)
  if sequence > last_sequence then
    local needed = math.max(math.min(need, math.max(limit - others, held)), spent)
    held, ends = others + want <= math.floor(limit / 2) and want or needed, now + window
    save(others + held, count, string.format("%.0f %.0f %.0f", sequence, held, ends))
    keep_until(ends)
  end
  local granted = sequence >= last_sequence and math.min(held, limit) or 0
  return { granted, math.max(limit - others - held, 0), ends, math.max(ends - now, 0), 0, 0, 0, evicted }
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
    holders = select(2, holders_after(now - window))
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
  return { granted, math.max(limit - leased, 0), current.ends, current.ends - now, oldest + window - now, 0, 0, evicted }
end

local settle = { fixed = settle_fixed, sliding = settle_sliding, in_flight = settle_in_flight }
return settle[kind]()
