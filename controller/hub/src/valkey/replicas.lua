-- Notes one replica's report, if there is one, and returns the revision of each that is live.
local replicas, live_ms, most, replica, revision = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4]

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if replica and redis.call("HLEN", replicas) < most then
  redis.call("HSET", replicas, replica, string.format("%.0f %s", now, revision))
  redis.call("PEXPIRE", replicas, live_ms)
end

local revisions = {}
local fields = redis.call("HGETALL", replicas)
for at = 1, #fields, 2 do
  local reported, served = string.match(fields[at + 1], "(%d+) (.*)")
  if now < tonumber(reported) + live_ms then
    revisions[#revisions + 1] = served
  else
    redis.call("HDEL", replicas, fields[at])
  end
end
return revisions
