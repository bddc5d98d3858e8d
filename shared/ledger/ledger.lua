-- Every change to the fleet's state, each one atomic. client.py adds the line that calls one.
-- docs/architecture.md lists the keys. Times are the server's, in milliseconds.

local call = redis.call
local args = cjson.decode(ARGV[1])
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local TICKETS = 16 -- enough to wake idle workers; each claim sends the next
local RATE_WINDOW = 30000 -- spans several parts, so that the rate does not jump with each
local BURST = 100 -- permits are handed out that far ahead, to save round trips

local function key(...) return 'hangtag:' .. table.concat({...}, ':') end
local function serial() return call('INCR', key('serial')) end
local function number(hash, field) return tonumber(call('HGET', hash, field)) or 0 end

-- A Celery message that says "take a batch". Any ticket fits any batch, so losing one loses nothing.
local function send_ticket(stage)
  if call('LLEN', key(stage)) >= TICKETS then return end
  local id = 'ticket-' .. serial()
  call('LPUSH', key(stage), cjson.encode({
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    body = 'W1tdLHt9LHt9XQ==', -- [[],{},{}]: no arguments
    headers = {lang = 'py', task = 'hangtag.' .. stage, id = id},
    properties = {
      body_encoding = 'base64',
      delivery_tag = id,
      delivery_info = {exchange = '', routing_key = key(stage)},
    },
  }))
end

local function send_ticket_if_waiting(stage)
  if call('EXISTS', key(stage, 'waiting')) == 1 then send_ticket(stage) end
end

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
  send_ticket(stage)
end

local function new_batch(batch, payload, tries, delay)
  batch.id = serial()
  call('HSET', key('batch', batch.id), 'stage', batch.stage, 'job', batch.job, 'host', batch.host,
    'size', batch.size, 'born', batch.born, 'tries', tries, 'payload', payload)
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
  if not idle and call('PTTL', state) < 0 then return end
  for _, name in ipairs({state, state .. ':offers', state .. ':failed', state .. ':book'}) do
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

local function refusal(state)
  if call('HEXISTS', state, 'cancelled') == 1 then return 'cancelled' end
  if call('HGET', state, 'choices') ~= args.choices then return 'other_options' end
end

local function add()
  local job, state = args.job, key('job', args.job)
  if call('HSETNX', state, 'spec', args.spec) == 1 then
    if ARGV[2] == '' and args.has_book then
      call('DEL', state)
      return {'book_needed', 0}
    end
    call('HSET', state, 'created', now, 'keep', args.keep, 'choices', args.choices)
    call('SET', state .. ':book', ARGV[2])
    for _, name in ipairs(call('ZRANGE', key('jobs'), 0, 99)) do
      if call('EXISTS', key('job', name)) == 0 then call('ZREM', key('jobs'), name) end
    end
    call('ZADD', key('jobs'), now, job)
    settle(job)
  end
  local refused = refusal(state)
  if refused then return {refused, 0} end
  if number(state, 'gpu:queued') >= args.max_queued then return {'behind', 0} end

  local total, added = number(state, 'total'), 0
  for host, products in pairs(args.products) do
    local lines = {}
    for index, product in ipairs(products) do
      if call('SADD', state .. ':offers', product[1]) == 1 then lines[#lines + 1] = product[2] end
      if #lines == args.batch_size or (index == #products and #lines > 0) then
        local batch = {stage = 'gpu', job = job, host = host, size = #lines, born = now}
        new_batch(batch, table.concat(lines, '\n'), 0, 0)
        local previews = math.min(#lines, args.previews - total - added)
        if previews > 0 then call('HSET', key('batch', batch.id), 'previews', previews) end
        added, lines = added + #lines, {}
      end
    end
  end
  call('HINCRBY', state, 'total', added)
  settle(job)
  return {'added', added}
end

local function take(stage, job, host)
  local lane, hosts = key(stage, 'lane', job, host), key(stage, 'hosts', job)
  local batch = read_batch(call('LPOP', lane))
  if call('EXISTS', lane) == 1 then call('ZADD', hosts, now, host) else call('ZREM', hosts, host) end
  if call('EXISTS', hosts) == 1 then
    call('ZADD', key(stage, 'jobs'), serial(), job)
  else
    call('ZREM', key(stage, 'jobs'), job)
  end
  call('ZREM', key(stage, 'waiting'), batch.id)
  call('ZADD', key(stage, 'running'), now + args.lease, batch.id)
  call('HSET', key('batch', batch.id), 'token', args.token)
  count(batch, 'queued', -1)
  count(batch, 'running', 1)
  send_ticket_if_waiting(stage)

  local state, fields = key('job', job), call('HGETALL', key('batch', batch.id))
  local coming =
    number(state, 'gpu:queued') + number(state, 'gpu:running') + number(state, 'cpu:queued')
  return {batch.id, call('HGET', state, 'spec'), now - batch.born, coming, fields}
end

-- Jobs take turns, and within a job hosts take turns.
local function claim()
  local stage, busy = args.stage, {}
  if stage == 'gpu' and number(key('totals'), 'cpu:queued') >= args.max_crops then return end
  for _, host in ipairs(args.busy) do busy[host] = true end
  for _, job in ipairs(call('ZRANGE', key(stage, 'jobs'), 0, -1)) do
    local hosts = key(stage, 'hosts', job)
    for _, host in ipairs(call('ZRANGEBYSCORE', hosts, 0, now, 'LIMIT', 0, #args.busy + 64)) do
      local pause = call('PTTL', key('paused', host))
      if pause > 0 then
        call('ZADD', hosts, now + pause, host)
      elseif not busy[host] then
        return take(stage, job, host)
      end
    end
  end
end

local function holds(id, token) return call('HGET', key('batch', id), 'token') == token end

-- Replaces a batch with what became of its products. A lease that has passed on changes nothing.
local function finish()
  if not holds(args.id, args.token) then return 0 end
  local old = read_batch(args.id)
  local state = key('job', old.job)
  call('DEL', key('batch', old.id))
  call('ZREM', key(old.stage, 'running'), old.id)
  count(old, 'running', -1)
  for index, route in ipairs(args.routes) do
    local payload = ARGV[index + 1]
    if route.to == 'gpu' or route.to == 'cpu' then
      local batch = {stage = route.to, job = old.job, host = old.host, size = route.size, born = old.born}
      new_batch(batch, payload, route.tries, math.ceil(route.delay * 1000))
    else
      call('HINCRBY', state, route.to, route.size)
      note_progress(state)
      if route.to == 'failed' then
        call('HINCRBY', state, 'cause:' .. route.cause, route.size)
        call('RPUSH', state .. ':failed', cjson.encode({route.cause, old.host, route.size, payload}))
      end
    end
  end
  send_ticket_if_waiting(old.stage)
  settle(old.job)
  return 1
end

local function suspect()
  if holds(args.id, args.token) then call('HSET', key('batch', args.id), 'suspect', args.index) end
end

local function reclaim(id)
  local batch, hash = read_batch(id), key('batch', id)
  local index = tonumber(call('HGET', hash, 'suspect')) or -1
  if index >= 0 then call('HINCRBY', hash, 'crashes:' .. index, 1) end
  call('HINCRBY', hash, 'losses', 1)
  call('HDEL', hash, 'token', 'suspect')
  call('ZREM', key(batch.stage, 'running'), id)
  count(batch, 'running', -1)
  count(batch, 'queued', 1)
  line_up(batch, true)
end

-- Renews the caller's leases, takes back lapsed ones, and lines up retries that are due.
local function tick()
  local stage = args.stage
  local running, delayed = key(stage, 'running'), key(stage, 'delayed')
  for id, token in pairs(args.held) do
    if holds(id, token) then call('ZADD', running, now + args.lease, id) end
  end
  for _, id in ipairs(call('ZRANGEBYSCORE', running, 0, now, 'LIMIT', 0, 500)) do reclaim(id) end
  for _, id in ipairs(call('ZRANGEBYSCORE', delayed, 0, now, 'LIMIT', 0, 500)) do
    call('ZREM', delayed, id)
    line_up(read_batch(id), true)
  end
  if call('EXISTS', key(stage)) == 0 then send_ticket_if_waiting(stage) end
end

-- How many requests may go to a host now, and else how long to wait.
local function permits()
  local pause = call('PTTL', key('paused', args.host))
  if pause > 0 then return {0, pause, 1} end
  local timeline, gap = key('pace', args.host), 1000 / args.rate
  local free = math.max(tonumber(call('GET', timeline)) or 0, now)
  local granted = math.min(args.wanted, math.floor((now + BURST - free) / gap) + 1)
  if granted < 1 then return {0, math.ceil(free - now - BURST / 2), 0} end
  free = free + granted * gap
  call('SET', timeline, free, 'PXAT', math.ceil(free) + 1)
  return {granted, 0, 0}
end

local function pause()
  local name = key('paused', args.host)
  if call('PTTL', name) < args.wait then call('SET', name, 1, 'PX', args.wait) end
end

local function retry()
  local state, products = key('job', args.job), 0
  for _, entry in ipairs(call('LPOP', state .. ':failed', args.entries) or {}) do
    local cause, host, size, payload = unpack(cjson.decode(entry))
    if #args.causes == 0 or string.find(args.causes, ' ' .. cause .. ' ', 1, true) then
      new_batch({stage = 'gpu', job = args.job, host = host, size = size, born = now}, payload, 0, 0)
      call('HINCRBY', state, 'failed', -size)
      call('HINCRBY', state, 'cause:' .. cause, -size)
      for _, mark in ipairs({'mark_done', 'next_mark_done'}) do call('HINCRBY', state, mark, -size) end
      products = products + size
    else
      call('RPUSH', state .. ':failed', entry)
    end
  end
  if call('EXISTS', state) == 1 then settle(args.job) end
  return products
end

local function cancel()
  local job, state, dropped = args.job, key('job', args.job), 0
  if call('EXISTS', state) == 0 then return 0 end
  for _, stage in ipairs({'gpu', 'cpu'}) do
    for set, counted in pairs({waiting = 'queued', delayed = 'queued', running = 'running'}) do
      for _, id in ipairs(call('ZRANGE', key(stage, set), 0, -1)) do
        local batch = read_batch(id)
        if batch.job == job then
          call('ZREM', key(stage, set), id)
          call('UNLINK', key('batch', id))
          count(batch, counted, -1)
          dropped = dropped + batch.size
        end
      end
    end
    for _, host in ipairs(call('ZRANGE', key(stage, 'hosts', job), 0, -1)) do
      call('UNLINK', key(stage, 'lane', job, host))
    end
    call('UNLINK', key(stage, 'hosts', job))
    call('ZREM', key(stage, 'jobs'), job)
  end
  call('UNLINK', state .. ':offers', state .. ':failed', state .. ':book')
  call('HSET', state, 'cancelled', 1)
  settle(job)
  return dropped
end
