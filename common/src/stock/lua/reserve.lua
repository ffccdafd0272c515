-- Serves a batch of purchases. Running it twice turns the winners into repeats.
--
-- ARGV: the epoch's low 16 bits, the bound of the outbox, then a buyer and a request for each purchase.
-- `codec.rs` gives the layout of a request, a marker and an outbox entry.
--
-- Returns a letter for each purchase (see `Verdict` in `reserve.rs`), the markers of the winners and
-- repeats in one string, the new outbox entry, and the older entries that hold a repeat's order.

local BANNED, HAS_PASS, HAS_PROOF, EXPECTS_PRICE = 1, 2, 4, 8
local NO_KEY = "\0\0\0\0\0\0\0\0"

local state = trusted_state()
local now = clock()
local count = (#ARGV - 2) / 2

local buyers = {}
for index = 1, count do
    buyers[index] = ARGV[index * 2 + 1]
end
local existing = redis.call("HMGET", KEYS[2], unpack(buyers))

---@type string?
local closed
if state.ends_at > 0 and now >= state.ends_at then
    closed = "e"
elseif state.paused == 1 then
    closed = "p"
elseif now < state.starts_at then
    closed = "n"
elseif redis.call("HLEN", KEYS[4]) > tonumber(ARGV[2]) then
    closed = "f"
end

-- The time ends in the hex digit `a`, so that no order id looks like a number.
local prefix = struct.pack(">I4I6I2", state.serial + 1, now * 16 + 10, tonumber(ARGV[1]))
local verdicts, markers, winners, logged, won, taken = {}, {}, {}, {}, {}, {}
local pending, looked_up = {}, {}
local spent = state.spent

--- Takes the units and returns the new marker, or returns the letter of a refusal.
---@param buyer string
---@param request string
---@return string verdict
---@return string? marker
local function sell(buyer, request)
    local flags = string.byte(request, 1)
    local pay_with, variant, quantity = struct.unpack(">BBI4", request, 34)
    local price = pay_with == 0 and state.price or state.points_price
    if bit.band(flags, BANNED) ~= 0 then
        return "b"
    elseif quantity > state.max_per_buyer then
        return "l"
    elseif pay_with ~= 0 and price == 0 then
        return "t"
    elseif closed then
        return closed
    elseif state.admit_per_second > 0 and bit.band(flags, HAS_PASS) == 0 then
        return "w"
    elseif state.challenge == 1 then
        if bit.band(flags, HAS_PROOF) == 0 or redis.call("HSETNX", KEYS[5], string.sub(request, 10, 17), "") == 0 then
            return "c"
        end
        spent = spent + 1
    end

    local units = taken[variant]
    if not units then
        units = { now = state["taken:" .. variant], stock = state["stock:" .. variant] }
        taken[variant] = units
    end
    if units.now >= units.stock then
        return "s"
    elseif units.now + quantity > units.stock then
        return "q"
    elseif bit.band(flags, EXPECTS_PRICE) ~= 0 and struct.unpack(">I8", request, 2) ~= price then
        return "x"
    end

    local place = #winners + 1
    local marker = prefix .. struct.pack(">I4I8", state.serial + place, price) .. string.sub(request, 18, 39)
    redis.call("HSETNX", KEYS[2], buyer, marker)
    units.now = units.now + quantity
    won[buyer], winners[place], logged[place] = marker, request, string.sub(request, 35, 40 + #buyer)
    return "W", marker
end

for index = 1, count do
    local buyer, request = buyers[index], ARGV[index * 2 + 2]
    -- An earlier order comes before window and stock, so that a winner who retries late still gets it.
    local marker = existing[index] or won[buyer]
    if state.spent > 0 then
        local key = string.sub(request, 18, 25)
        marker = key ~= NO_KEY and redis.call("HGET", KEYS[5], key .. buyer) or marker
    end
    if marker then
        verdicts[index] = "R"
        local field = string.sub(marker, 1, 10)
        if not looked_up[field] then
            looked_up[field] = true
            pending[#pending + 1] = redis.call("HGET", KEYS[4], field) or nil
        end
    else
        verdicts[index], marker = sell(buyer, request)
    end
    markers[#markers + 1] = marker
end

local entry = ""
local fields = spent > state.spent and { "spent", spent } or {}
if #winners > 0 then
    entry = prefix .. struct.pack(">I8I8I4", state.price, state.points_price, state.pay_within) .. table.concat(winners)
    redis.call("HSET", KEYS[4], string.sub(prefix, 1, 10), entry)
    redis.call("RPUSH", KEYS[3], unpack(logged))
    for variant, units in pairs(taken) do
        fields[#fields + 1], fields[#fields + 2] = "taken:" .. variant, units.now
    end
    redis.call("HSET", KEYS[1], "serial", state.serial + #winners, "markers", state.markers + #winners, unpack(fields))
elseif #fields > 0 then
    redis.call("HSET", KEYS[1], unpack(fields))
end
return { table.concat(verdicts), table.concat(markers), entry, pending }
