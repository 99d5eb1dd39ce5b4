-- One swap, after the checks that witness.rs describes. The constants are put before this text.
-- The index holds every slot by its expiry. Keys have no TTL, which would follow a jump of Redis's
-- clock and let it evict them. A value is a zero, the account and the record; one from format 1 is
-- the record alone.
local slot, index, ledger, accounts, losses, marks, format = unpack(KEYS)
local expected, new, account, accept = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'
local retention, max_keys, max_account_keys, max_account_bytes, seen_identity, seen_mark, seen_time =
  tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8]), ARGV[9],
  tonumber(ARGV[10]), tonumber(ARGV[11])
local server = ARGV[12]
local DONE, FOUND, FULL, OVER_QUOTA, LOST = 0, 1, 2, 3, 4

local function whole(number)
  return string.format('%.0f', number)
end

-- Redis checks `maxmemory` only until a script has written, and lets a deletion through. Only new
-- keys are held to the limit: work that has run must be recorded, and expired keys must go.
local function ignore_maxmemory()
  redis.call('HDEL', ledger, '')
end

-- So this comes first: a write that changes nothing, but that Redis refuses at the limit.
local out_of_memory = expected == '' and new ~= ''
  and type(redis.pcall('SETNX', format, VERSION)) == 'table'

local clock = redis.call('TIME')
local wall = clock[1] * 1000 + math.floor(clock[2] / 1000)
local new_identity = whole(clock[1] * 1000000 + clock[2])
local identity, last, skew, lost = unpack(redis.call('HMGET', ledger, 'identity', 'time', 'skew', 'lost'))
if not identity then
  identity, last, skew = new_identity, wall, 0
  ignore_maxmemory()
  redis.call('HSET', ledger, 'identity', identity, 'time', whole(wall), 'skew', 0)
  redis.call('SET', format, VERSION)
end
last, skew = tonumber(last), tonumber(skew)

local now, vouched = wall - skew, math.max(last, seen_time)
now = now > vouched + JUMP_MILLIS and vouched or math.max(now, last)
if wall - now ~= skew or now - last > JUMP_MILLIS / 2 then
  ignore_maxmemory()
  redis.call('HSET', ledger, 'time', whole(now), 'skew', whole(wall - now))
end

local mark, oldest_mark = tonumber(redis.call('ZSCORE', marks, server) or 0), (now - 30 * 86400000) * 1000
local function leave_mark()
  mark = math.max(mark + 1, seen_mark + 1, now * 1000)
  redis.call('ZADD', marks, whole(mark), server)
end

if seen_identity ~= identity or (mark < seen_mark and seen_mark >= oldest_mark) then
  ignore_maxmemory()
  if seen_identity ~= '0' and redis.call('SISMEMBER', losses, seen_identity) == 0 then
    lost = 'Redis was flushed, or restarted or replaced without its data'
    if seen_identity == identity then
      identity, lost = new_identity, 'Redis has gone back to an earlier state'
    end
    redis.call('SADD', losses, seen_identity)
    redis.call('HSET', ledger, 'identity', identity, 'lost', lost)
  end
  if accept or not lost then
    redis.call('ZREMRANGEBYSCORE', marks, '-inf', '(' .. whole(oldest_mark))
    leave_mark()
  end
end
if lost and not accept then
  return {LOST, lost, identity, 0, 0}
elseif lost then
  redis.call('HDEL', ledger, 'lost')
end

local function reply(outcome, found)
  return {outcome, found or '', identity, mark, now}
end

local function owner_of(value)
  return string.byte(value) == 0 and string.sub(value, 2, 9)
end

local function charge(owner, keys, bytes)
  if not owner then
    return
  elseif keys ~= 0 and redis.call('HINCRBY', accounts, owner .. 'k', keys) <= 0 then
    redis.call('HDEL', accounts, owner .. 'k', owner .. 'b')
  else
    redis.call('HINCRBY', accounts, owner .. 'b', whole(bytes + keys * KEY_OVERHEAD))
  end
end

local function remove(member)
  local key = SLOT_PREFIX .. member
  local owner, bytes = owner_of(redis.call('GETRANGE', key, 0, 8)), redis.call('STRLEN', key)
  redis.call('DEL', key)
  redis.call('ZREM', index, member)
  charge(owner, -1, -bytes)
end

local function reclaim(most)
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', index, '-inf', whole(now), 'LIMIT', 0, most)) do
    remove(member)
  end
end

local function refusal()
  local keys, bytes = unpack(redis.call('HMGET', accounts, account .. 'k', account .. 'b'))
  if redis.call('ZCARD', index) >= max_keys then
    return FULL
  elseif tonumber(keys or 0) >= max_account_keys or tonumber(bytes or 0) >= max_account_bytes then
    return OVER_QUOTA
  end
end

local member, value, found = string.sub(slot, -32), redis.call('GET', slot), ''
if value and now < tonumber(redis.call('ZSCORE', index, member) or math.huge) then
  found = owner_of(value) and string.sub(value, 10) or value
end
if found ~= expected then
  return reply(FOUND, found)
elseif new == '' then
  if found ~= '' then
    remove(member)
  end
  return reply(DONE)
end

if found ~= '' then
  local owner = owner_of(value)
  new = owner and '\0' .. owner .. new or new
  ignore_maxmemory()
  charge(owner, 0, #new - #value)
else
  if out_of_memory then
    -- If that write failed for another reason, this fails too, and says why.
    ignore_maxmemory()
    reclaim(RECLAIM_WHEN_FULL)
    return reply(FULL)
  elseif value then
    remove(member)
  end
  reclaim(RECLAIM_PER_WRITE)
  if refusal() then
    reclaim(RECLAIM_WHEN_FULL)
    local refused = refusal()
    if refused then
      return reply(refused)
    end
  end
  new = '\0' .. account .. new
  leave_mark()
  charge(account, 1, #new)
end
redis.call('HSET', ledger, 'time', whole(now))
redis.call('SET', slot, new)
redis.call('ZADD', index, whole(now + retention), member)
return reply(DONE)
