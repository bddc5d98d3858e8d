-- What producers and operators do to a job.

local CHECKPOINT_OFFERS = 64 -- two for each of the latest producers

local function refusal(state)
  if call('HEXISTS', state, 'cancelled') == 1 then return 'cancelled' end
  if call('HGET', state, 'choices') ~= args.choices then return 'other_options' end
end

local function create(job, keep)
  call('HSETNX', key('job', job), 'created', now)
  call('HSET', key('job', job), 'keep', keep)
  for _, name in ipairs(call('ZRANGE', key('jobs'), 0, 99)) do
    if call('EXISTS', key('job', name)) == 0 then call('ZREM', key('jobs'), name) end
  end
  call('ZADD', key('jobs'), 'NX', now, job)
end

-- Notes the offers of an earlier checkpoint that the job no longer has. They stay noted until
-- they are enqueued again.
local function compare(job, seen)
  local state = key('job', job)
  local created = tonumber(call('HGET', state, 'created'))
  if seen == cjson.null or (created or now) >= seen.expires then return end
  if created and seen.created < created then call('HSET', state, 'created', seen.created) end
  if call('HEXISTS', state, 'cancelled') == 1 then return end
  for _, offer in ipairs(seen.offers) do
    if call('HEXISTS', state .. ':products', offer) == 0 then
      if call('HSETNX', state, 'created', seen.created) == 1 then create(job, seen.keep) end
      if call('SADD', state .. ':missing', offer) == 1 then settle(job) end
    end
  end
end

local function checkpoint(job)
  local state = key('job', job)
  if call('EXISTS', state) == 0 then return false end
  local keep, left = number(state, 'keep'), call('PTTL', state)
  return {number(state, 'created'), now + (left < 0 and keep or left), keep,
    call('ZRANGE', state .. ':checkpoint', 0, -1), call('SMEMBERS', state .. ':missing')}
end

local function verify()
  compare(args.job, args.seen)
  return checkpoint(args.job)
end

-- An offer goes in once. Only another producer can bring it again, and only with other fields.
local function is_new(state, offer, fingerprint)
  local known = call('HGET', state .. ':products', offer)
  if known and string.sub(known, #fingerprint + 1) == args.producer then return false end
  call('HSET', state .. ':products', offer, fingerprint .. args.producer)
  if not known then
    call('SREM', state .. ':missing', offer)
    return true
  end
  if string.sub(known, 1, #fingerprint) == fingerprint then return false end
  call('HINCRBY', state, 'replaced', 1)
  return true
end

local function add()
  local job, state = args.job, key('job', args.job)
  if call('HEXISTS', state, 'spec') == 0 and call('HEXISTS', state, 'cancelled') == 0 then
    if ARGV[2] == '' and args.has_book then return {'book_needed'} end
    create(job, args.keep)
    call('HSET', state, 'spec', args.spec, 'choices', args.choices)
    if args.no_photos then call('HSET', state, 'no_photos', 1) end
    call('SET', state .. ':book', ARGV[2])
    settle(job)
  end
  local refused = refusal(state)
  if refused then return {refused} end
  compare(job, args.seen)
  local stage = first_stage(state)
  if number(state, stage .. ':queued') >= args.max_queued then return {'behind'} end

  local total, added, last = number(state, 'total'), 0, false
  for host, products in pairs(args.products) do
    local lines = {}
    for index, product in ipairs(products) do
      local offer, fingerprint, line = unpack(product)
      if is_new(state, offer, fingerprint) then lines[#lines + 1], last = line, offer end
      if #lines == args.batch_size or (index == #products and #lines > 0) then
        local batch = {stage = stage, job = job, host = host, size = #lines, born = now}
        batch.previews = math.max(0, math.min(#lines, args.previews - total - added))
        new_batch(batch, table.concat(lines, '\n'), 0, 0)
        added, lines = added + #lines, {}
      end
    end
  end
  if last then
    call('ZREM', state .. ':checkpoint', args.previous)
    call('ZADD', state .. ':checkpoint', now, last)
    call('ZREMRANGEBYRANK', state .. ':checkpoint', 0, -CHECKPOINT_OFFERS - 1)
  end
  call('HINCRBY', state, 'total', added)
  settle(job)
  return {'added', added, last, checkpoint(job)}
end

local function retry()
  local state, products = key('job', args.job), 0
  for _, entry in ipairs(call('LPOP', state .. ':failed', args.entries) or {}) do
    local cause, host, size, payload, previews = unpack(cjson.decode(entry))
    if #args.causes == 0 or string.find(args.causes, ' ' .. cause .. ' ', 1, true) then
      local batch = {stage = first_stage(state), job = args.job, host = host, size = size, born = now}
      batch.previews = previews or 0
      new_batch(batch, payload, 0, 0)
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
  call('UNLINK', state .. ':products', state .. ':missing', state .. ':failed', state .. ':book')
  call('HDEL', state, 'problem', 'refused')
  call('HSET', state, 'cancelled', 1)
  settle(job)
  return dropped
end
