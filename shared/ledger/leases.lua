-- What workers do with batches and hosts.

local BURST = 100 -- permits are handed out that far ahead, to save round trips

-- Crops that cannot be stored for now hold up no other job, and a job without photos has none.
local function crops_waiting()
  local crops = number(key('totals'), 'cpu:queued')
  for _, job in ipairs(crops >= args.max_crops and call('ZRANGE', key('cpu', 'jobs'), 0, -1) or {}) do
    local state = key('job', job)
    if call('HEXISTS', state, 'problem') == 1 or first_stage(state) == 'cpu' then
      crops = crops - number(state, 'cpu:queued')
    end
  end
  return crops
end

-- While a job's records cannot be stored, only one of its batches now and then goes to try again.
local function held_back(stage, job)
  local state = key('job', job)
  return call('HEXISTS', state, 'problem') == 1 and (stage == 'gpu' or now < number(state, 'retry_at'))
end

-- Whose turn it is. Jobs take turns, and within a job hosts take turns.
local function next_lane(stage)
  if stage == 'gpu' and crops_waiting() >= args.max_crops then return end
  local busy = {}
  for _, host in ipairs(args.busy) do busy[host] = true end
  for _, job in ipairs(call('ZRANGE', key(stage, 'jobs'), 0, -1)) do
    local hosts = key(stage, 'hosts', job)
    local due = held_back(stage, job) and {}
      or call('ZRANGEBYSCORE', hosts, 0, now, 'LIMIT', 0, #args.busy + 64)
    for _, host in ipairs(due) do
      local pause = stage == 'gpu' and call('PTTL', key('paused', host)) or 0
      if pause > 0 then
        call('ZADD', hosts, now + pause, host)
      elseif not busy[host] then
        return job, host
      end
    end
  end
end

-- Whether a batch can be claimed, and how many tickets are in Celery's queue.
local function demand(stage) return {next_lane(stage) and 1 or 0, call('LLEN', key(stage))} end

local function claim()
  local stage = args.stage
  local job, host = next_lane(stage)
  if not job then return end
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

  local state, fields = key('job', job), call('HGETALL', key('batch', batch.id))
  local coming =
    number(state, 'gpu:queued') + number(state, 'gpu:running') + number(state, 'cpu:queued')
  if call('HEXISTS', state, 'problem') == 1 then call('HSET', state, 'retry_at', now + args.store_retry) end
  return {batch.id, fields, call('HMGET', state, 'spec', 'created', 'replaced'), coming, clock, demand(stage)}
end

local function holds(id, token) return call('HGET', key('batch', id), 'token') == token end

-- Replaces a batch with what became of its products. A lease that has passed on changes nothing.
local function finish()
  if not holds(args.id, args.token) then return end
  local old = read_batch(args.id)
  local state = key('job', old.job)
  call('DEL', key('batch', old.id))
  call('ZREM', key(old.stage, 'running'), old.id)
  count(old, 'running', -1)
  for index, route in ipairs(args.routes) do
    local payload = ARGV[index + 1]
    if route.to == 'gpu' or route.to == 'cpu' then
      local batch = {stage = route.to, job = old.job, host = old.host, size = route.size, born = old.born}
      batch.previews, batch.redraw = route.previews, route.redraw
      new_batch(batch, payload, route.tries, math.ceil(route.delay * 1000))
    else
      call('HINCRBY', state, route.to, route.size)
      note_progress(state)
      if route.to == 'failed' then
        call('HINCRBY', state, 'cause:' .. route.cause, route.size)
        local entry = {route.cause, old.host, route.size, payload, route.previews}
        call('RPUSH', state .. ':failed', cjson.encode(entry))
      end
    end
  end
  if old.stage == 'cpu' then call('HDEL', state, 'problem', 'refused') end
  settle(old.job)
  return demand('cpu')
end

local function suspect()
  if holds(args.id, args.token) then call('HSET', key('batch', args.id), 'suspect', args.index) end
end

local function put_back(batch)
  call('HDEL', key('batch', batch.id), 'token', 'suspect')
  call('ZREM', key(batch.stage, 'running'), batch.id)
  count(batch, 'running', -1)
  count(batch, 'queued', 1)
  line_up(batch, true)
end

-- The batch's records could not be stored. That is no fault of its products.
local function hand_back()
  if not holds(args.id, args.token) then return end
  local batch = read_batch(args.id)
  put_back(batch)
  call('HSET', key('job', batch.job), 'problem', args.problem, 'refused', args.refused and 1 or 0,
    'retry_at', now + args.store_retry)
end

local function reclaim(id)
  local hash = key('batch', id)
  local index = tonumber(call('HGET', hash, 'suspect')) or -1
  if index >= 0 then call('HINCRBY', hash, 'crashes:' .. index, 1) end
  call('HINCRBY', hash, 'losses', 1)
  put_back(read_batch(id))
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
  return demand(stage)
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
