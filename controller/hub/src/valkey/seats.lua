-- The same as Seats::poll in shared/src/hub/seats.rs, which says why.
-- A seat is "<made> <lapses> <entry that it joined at> <sequence>". The field "#" has the log's last entry,
-- and "!" the time until which the log is incomplete.
local seats, hot_log, replica = KEYS[1], KEYS[2], ARGV[1]
local sequence, resigns, stated_seat, read = tonumber(ARGV[2]), ARGV[3] == "1", tonumber(ARGV[4]), tonumber(ARGV[5])
local most_seats, seat_ms, page_size = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local SEATS_LAST = 7200000
local NO_SEAT = { 0, 0, 0, 0, {} }

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local fields = redis.call("HGETALL", seats)
local own, last_entry, others, live, oldest, oldest_lapses = nil, 0, 0, 0, nil, math.huge
local incomplete_until = 0
for at = 1, #fields, 2 do
  local made, lapses, joined, last_sequence = string.match(fields[at + 1], "(%d+) (%d+) (%d+) (%d+)")
  if fields[at] == "#" then
    last_entry = tonumber(fields[at + 1])
  elseif fields[at] == "!" then
    incomplete_until = tonumber(fields[at + 1])
  elseif fields[at] == replica then
    own = { made = tonumber(made), joined = tonumber(joined), sequence = tonumber(last_sequence) }
  else
    others, live = others + 1, live + (now < tonumber(lapses) and 1 or 0)
    if tonumber(lapses) < oldest_lapses then
      oldest, oldest_lapses = fields[at], tonumber(lapses)
    end
  end
end

if resigns and own and own.sequence < sequence then
  redis.call("HDEL", seats, replica)
end
if resigns or live >= most_seats then
  return NO_SEAT
end
if #fields == 0 then
  -- The numbers of entries start again.
  redis.call("DEL", hot_log)
end
own = own or { made = now, joined = last_entry, sequence = sequence }
local seat = string.format("%.0f %.0f %.0f %.0f", own.made, now + seat_ms, own.joined, math.max(own.sequence, sequence))
redis.call("HSET", seats, replica, seat)
redis.call("PEXPIRE", seats, SEATS_LAST)
if others >= 2 * most_seats then
  redis.call("HDEL", seats, oldest)
end

read = stated_seat == own.made and read or 0
local unread = redis.call("ZRANGEBYSCORE", hot_log, read + 1, "+inf", "WITHSCORES", "LIMIT", 0, page_size + 1)
local has_more, hot = #unread > 2 * page_size, {}
for at = 1, math.min(#unread, 2 * page_size), 2 do
  local ends, bucket, owner, limit, window = string.match(unread[at], "(%d+) (%x+) (%d+) (%d+) (%d+)")
  if now < tonumber(ends) then
    hot[#hot + 1] = { bucket, owner, limit, window, tonumber(ends) - now, tonumber(unread[at + 1]) > own.joined and 1 or 0 }
  end
end
local entry = has_more and tonumber(unread[2 * page_size]) or last_entry
local may_spend = entry >= own.joined and now >= incomplete_until
return { own.made, entry, may_spend and 1 or 0, has_more and 1 or 0, hot }
