-- Every change to the fleet's state is one atomic script: this file, jobs.lua or leases.lua, and
-- a call that client.py adds. docs/architecture.md lists the keys. Times are the server's, in
-- milliseconds.

local call = redis.call
local args = cjson.decode(ARGV[1])
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local RATE_WINDOW = 30000 -- spans several parts, so that the rate does not jump with each

local function key(...) return 'hangtag:' .. table.concat({...}, ':') end
local function serial() return call('INCR', key('serial')) end
local function number(hash, field) return tonumber(call('HGET', hash, field)) or 0 end

local function first_stage(state) return number(state, 'no_photos') == 1 and 'cpu' or 'gpu' end

local function count(batch, state, sign)
  for _, hash in ipairs({key('job', batch.job), key('totals')}) do
    call('HINCRBY', hash, batch.stage .. ':' .. state, sign * batch.size)
  end
end

local function read_batch(id)
  local stage, job, host, size, born, token =
    unpack(call('HMGET', key('batch', id), 'stage', 'job', 'host', 'size', 'born', 'token'))
  return {id = id, stage = stage, job = job, host = host, size = size, born = born, token = token}
end

local function line_up(batch, first)
  local stage, job = batch.stage, batch.job
  local lane = stage == 'gpu' and batch.host or ''
  call(first and 'LPUSH' or 'RPUSH', key(stage, 'lane', job, lane), batch.id)
  call('ZADD', key(stage, 'hosts', job), 'LT', first and 0 or now, lane)
  call('ZADD', key(stage, 'jobs'), 'NX', 0, job)
  call('ZADD', key(stage, 'waiting'), now, batch.id)
end

local function new_batch(batch, payload, tries, delay)
  batch.id = serial()
  call('HSET', key('batch', batch.id), 'stage', batch.stage, 'job', batch.job, 'host', batch.host,
    'size', batch.size, 'born', batch.born, 'tries', tries, 'payload', payload,
    'previews', batch.previews, 'redraw', batch.redraw and 1 or 0)
  count(batch, 'queued', 1)
  if delay > 0 then
    call('ZADD', key(batch.stage, 'delayed'), now + delay, batch.id)
  else
    line_up(batch)
  end
end

local function finished(state)
  return number(state, 'ok') + number(state, 'no_garment') + number(state, 'failed')
end

-- A job's keys expire only while it has nothing left to do.
local function settle(job)
  local state = key('job', job)
  local idle = finished(state) == number(state, 'total') or call('HEXISTS', state, 'cancelled') == 1
  call(idle and 'SREM' or 'SADD', key('active'), job)
  if idle then call('DEL', state .. ':checkpoint') end
  if not idle and call('PTTL', state) < 0 then return end
  for _, part in ipairs({'', ':products', ':missing', ':failed', ':book'}) do
    local name = state .. part
    if idle then call('PEXPIRE', name, call('HGET', state, 'keep')) else call('PERSIST', name) end
  end
  if not idle then
    local done = finished(state)
    call('HSET', state, 'mark', now, 'mark_done', done, 'next_mark', now, 'next_mark_done', done)
  end
end

-- Two marks leapfrog, so that the rate is that of the last one to two windows.
local function note_progress(state)
  call('HSET', state, 'updated', now)
  if now - number(state, 'next_mark') > RATE_WINDOW then
    local mark, done = unpack(call('HMGET', state, 'next_mark', 'next_mark_done'))
    call('HSET', state, 'mark', mark, 'mark_done', done,
      'next_mark', now, 'next_mark_done', finished(state))
  end
end
