-- One page of an index: the next cursor, and the name, label, limit, use and time left of each live account.
-- The accounts share the index's hash tag, so they are in its slot.
local index, prefix, cursor, count = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

local scanned = redis.call("ZSCAN", index, cursor, "COUNT", count)
local page = {}
for at = 1, #scanned[2], 2 do
  local name = scanned[2][at]
  local stored = redis.call("HMGET", prefix .. name, "label", "limit", "leased")
  local time_left = redis.call("PTTL", prefix .. name)
  if stored[2] and time_left > 0 then
    page[#page + 1] = { name, stored[1] or "", tonumber(stored[2]), tonumber(stored[3]), time_left }
  end
end
return { scanned[1], page }
