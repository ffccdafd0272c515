-- Serves a batch of purchases. Running it twice turns the winners into repeats.
--
-- ARGV: the epoch's low 16 bits, the bound of the outbox, the keys of entries that Kafka has acknowledged in
-- one string, then a buyer and a request for each purchase.
-- `codec.rs` gives the layout of a request, a marker and an outbox entry.
--
-- Returns a letter for each purchase (see `reserve.rs`), the markers of the repeats in one string, the new
-- outbox entry, and the older entries that hold a repeat's order.

local BANNED, HAS_PASS, HAS_PROOF, EXPECTS_PRICE = 1, 2, 4, 8
local MAX_PENDING_BYTES = 262144
local NO_KEY = "\0\0\0\0\0\0\0\0"

-- Locals, because a global costs a look-up at each use.
local call, byte, sub, band, pack, read = redis.call, string.byte, string.sub, bit.band, struct.pack, struct.unpack
local arguments, markers_key = ARGV, KEYS[2]

local state = trusted_state(
    "starts_at",
    "ends_at",
    "paused",
    "price",
    "points_price",
    "max_per_buyer",
    "pay_within",
    "admit_per_second",
    "challenge"
)
local now = clock()
local count = (#arguments - 3) / 2
for at = 1, #arguments[3], 10 do
    call("HDEL", KEYS[4], sub(arguments[3], at, at + 9))
end

---@type string?
local closed
if state.ends_at > 0 and now >= state.ends_at then
    closed = "e"
elseif state.paused == 1 then
    closed = "p"
elseif now < state.starts_at then
    closed = "n"
elseif call("HLEN", KEYS[4]) > tonumber(arguments[2]) then
    closed = "f"
end

-- The time ends in the hex digit `a`, so that no order id looks like a number.
local prefix = pack(">I4I6I2", state.serial + 1, now * 16 + 10, tonumber(arguments[1]))
local winners, logged, levels, won, spent = {}, {}, {}, 0, state.spent

--- Sets the marker and takes the units, or returns the letter of a refusal.
---@param buyer string
---@param request string
---@return string
local function sell(buyer, request)
    local buyer_end = 23 + #buyer
    local flags = byte(request, buyer_end + 1)
    local pay_with, variant, quantity = read(">BBI4", request, 17)
    local price = pay_with == 0 and state.price or state.points_price
    if flags ~= 0 and band(flags, BANNED) ~= 0 then
        return "b"
    elseif quantity > state.max_per_buyer then
        return "l"
    elseif pay_with ~= 0 and price == 0 then
        return "t"
    elseif closed then
        return closed
    elseif state.admit_per_second > 0 and band(flags, HAS_PASS) == 0 then
        return "w"
    elseif state.challenge == 1 then
        local proof = sub(request, buyer_end + 10, buyer_end + 17)
        if band(flags, HAS_PROOF) == 0 or call("HSETNX", KEYS[5], proof, "") == 0 then
            return "c"
        end
        spent = spent + 1
    end

    local units = levels[variant] or units_of(variant)
    levels[variant] = units
    if units.taken >= units.stock then
        return "s"
    elseif units.taken + quantity > units.stock then
        return "q"
    elseif flags >= EXPECTS_PRICE and read(">I8", request, buyer_end + 2) ~= price then
        return "x"
    elseif call("HSETNX", markers_key, buyer, pack(">c12I4I8c22", prefix, state.serial + won + 1, price, request)) == 0 then
        return "R"
    end
    units.taken, won = units.taken + quantity, won + 1
    winners[won], logged[won] = request, sub(request, 18, buyer_end)
    return "W"
end

local verdicts, others, other_buyers, closed_markers = {}, {}, {}, {}
for index = 1, count do
    local buyer, request = arguments[index * 2 + 2], arguments[index * 2 + 3]
    local key = state.spent > 0 and sub(request, 1, 8)
    local closed_marker = key and key ~= NO_KEY and call("HGET", KEYS[5], key .. buyer)
    verdicts[index] = closed_marker and "R" or sell(buyer, request)
    if verdicts[index] ~= "W" then
        local place = #others + 1
        others[place], other_buyers[place], closed_markers[place] = index, buyer, closed_marker
    end
end

local pending, pending_bytes, looked_up = {}, 0, {}

--- Adds the outbox entry that still holds the marker's order, if any, to the answer. While Kafka is slow
--- every retry has one, so past a bound the rest must ask again.
---@param marker string
---@return boolean
local function can_repeat(marker)
    local field = sub(marker, 1, 10)
    if looked_up[field] then
        return true
    elseif pending_bytes > MAX_PENDING_BYTES then
        return call("HEXISTS", KEYS[4], field) == 0
    end
    local entry = call("HGET", KEYS[4], field)
    if entry then
        pending[#pending + 1], pending_bytes = entry, pending_bytes + #entry
    end
    looked_up[field] = true
    return true
end

-- An earlier order overrules any refusal, so that a winner who retries late still gets it.
local repeats = {}
for place, live_marker in ipairs(#others > 0 and call("HMGET", markers_key, unpack(other_buyers)) or {}) do
    local marker = closed_markers[place] or live_marker
    if marker and can_repeat(marker) then
        verdicts[others[place]], repeats[#repeats + 1] = "R", marker
    elseif marker then
        verdicts[others[place]] = "u"
    end
end

local entry = ""
local fields = spent > state.spent and { "spent", spent } or {}
if won > 0 then
    entry = prefix .. pack(">I8I8I4", state.price, state.points_price, state.pay_within) .. table.concat(winners)
    call("HSET", KEYS[4], sub(prefix, 1, 10), entry)
    call("RPUSH", KEYS[3], unpack(logged))
    for variant, units in pairs(levels) do
        fields[#fields + 1], fields[#fields + 2] = "taken:" .. variant, units.taken
    end
    call("HSET", KEYS[1], "serial", state.serial + won, "markers", state.markers + won, unpack(fields))
elseif #fields > 0 then
    call("HSET", KEYS[1], unpack(fields))
end
return { table.concat(verdicts), table.concat(repeats), entry, pending }
