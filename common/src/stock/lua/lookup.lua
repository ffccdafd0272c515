-- Finds who holds the orders with these serials.
--
-- ARGV: serials.
-- Returns for each a pair of its log entry and that buyer's present marker, either of which may be nil.

local state = trusted_state()
local found = {}
for index, text in ipairs(ARGV) do
    local serial = tonumber(text)
    local logged = serial >= 1 and serial <= state.serial and redis.call("LINDEX", KEYS[3], serial - 1)
    found[index] = { logged, logged and redis.call("HGET", KEYS[2], string.sub(logged, 7)) }
end
return found
