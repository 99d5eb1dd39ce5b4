-- KEYS: the slot, and the sorted set of all slots by expiry, which counts them.
-- ARGV: expected bytes, new bytes ('' for none), retention in ms, most keys, most to reclaim.
local slot, index = KEYS[1], KEYS[2]
local found = redis.call('GET', slot) or ''
if found ~= ARGV[1] then
  return {1, found}
end

local member = string.sub(slot, -32)
if ARGV[2] == '' then
  if found ~= '' then
    redis.call('DEL', slot)
    redis.call('ZREM', index, member)
  end
  return {0, ''}
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expired = 0
if found == '' then
  expired = redis.call('ZCOUNT', index, '-inf', now - 1)
  if redis.call('ZCARD', index) - expired >= tonumber(ARGV[4]) then
    return {2, ''}
  end
end

-- SET is the first write because Redis checks its memory limit only until a script has written.
local expires = string.format('%.0f', now + ARGV[3])
redis.call('SET', slot, ARGV[2], 'PXAT', expires)
if expired > 0 then
  redis.call('ZREMRANGEBYRANK', index, 0, math.min(expired, tonumber(ARGV[5])) - 1)
end
redis.call('ZADD', index, expires, member)
return {0, ''}
