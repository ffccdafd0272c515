-- Runs ahead of every script.
--
-- KEYS, all of one sale and one epoch:
--   1 state    hash of the sale's terms, stock and counters
--   2 markers  hash of buyer -> marker of the live order
--   3 log      list with variant, quantity and buyer of each order, by serial
--   4 outbox   hash of batches that may not be in Kafka yet, and an empty field as a sentinel
--   5 spent    hash of the idempotency keys of closed orders, and of solved challenges
--   6 tickets  hash of buyer -> ticket in the waiting room
--
-- A script that cannot trust the keys fails with "STALE reason" before it writes anything.

--- This server's identity, which changes whenever it may have lost writes. A replica has none.
---@return string?
function server_id()
    local info = redis.call("INFO", "replication") --[[@as string]]
    local at = string.find(info, "master_replid:", 1, true)
    return at and string.find(info, "role:master", 1, true) and string.sub(info, at + 14, at + 53)
end

---@return integer milliseconds
function clock()
    local time = redis.call("TIME")
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

---@param reason string
function stale(reason)
    error(redis.error_reply("STALE " .. reason))
end

--- Fails unless the keys hold as many entries as the counts say.
---@param markers number
---@param serial number
---@param spent number
---@param tickets number
function check_counts(markers, serial, spent, tickets)
    if
        redis.call("HLEN", KEYS[2]) ~= markers
        or redis.call("LLEN", KEYS[3]) ~= serial
        or redis.call("HEXISTS", KEYS[4], "") ~= 1
        or redis.call("HLEN", KEYS[5]) ~= spent
        or redis.call("HLEN", KEYS[6]) ~= tickets
    then
        stale("a key is missing or has lost entries")
    end
end

---@class State
---@field [string] number

--- The counts and these other numbers of the state hash, once the keys are known to be whole and written by this
--- very server. Reading the whole hash would be the dearest part of a small batch.
---@param ... string
---@return State
function trusted_state(...)
    local names = { "server", "markers", "serial", "spent", "tickets", ... }
    local values, state = redis.call("HMGET", KEYS[1], unpack(names)), {}
    if not values[1] then
        stale("the sale is not loaded")
    elseif values[1] ~= server_id() then
        stale("the server was restarted or replaced")
    end
    for index = 2, #names do
        state[names[index]] = tonumber(values[index])
    end
    check_counts(state.markers, state.serial, state.spent, state.tickets)
    return state
end

---@param variant integer
---@return { stock: number, taken: number }
function units_of(variant)
    local level = redis.call("HMGET", KEYS[1], "stock:" .. variant, "taken:" .. variant)
    return { stock = tonumber(level[1]), taken = tonumber(level[2]) }
end
