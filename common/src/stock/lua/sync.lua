-- Applies one numbered change from MySQL, if it is the next one. Otherwise it does nothing.
--
-- ARGV: the change's number, and that of the one before it; the pause flag and when it was decided; the
-- count of fields to set, then their names and values; the count of fields to add to, then their names
-- and amounts; then a buyer and the last 12 bytes of the id for each order that was closed.
--
-- Returns the number of the last change that is applied.

local NO_KEY = "\0\0\0\0\0\0\0\0"

local state = state_with_line("change", "switched_at")
if tonumber(ARGV[2]) ~= state.change then
    return state.change
end
-- The time so far counts under the old rate, pause and stock.
advance_line(state, clock())

if tonumber(ARGV[4]) >= state.switched_at then
    redis.call("HSET", KEYS[1], "paused", ARGV[3], "switched_at", ARGV[4])
end
local at = 5
for _, command in ipairs({ "HSET", "HINCRBY" }) do
    local fields = tonumber(ARGV[at])
    for field = 1, fields do
        redis.call(command, KEYS[1], ARGV[at + field * 2 - 1], ARGV[at + field * 2])
    end
    at = at + fields * 2 + 1
end

for index = at, #ARGV, 2 do
    local buyer = ARGV[index]
    local marker = redis.call("HGET", KEYS[2], buyer)
    if marker and string.sub(marker, 5, 16) == ARGV[index + 1] then
        state.markers = state.markers - redis.call("HDEL", KEYS[2], buyer)
        local key = string.sub(marker, 25, 32)
        if key ~= NO_KEY then
            state.spent = state.spent + redis.call("HSET", KEYS[5], key .. buyer, marker)
        end
    end
end
redis.call("HSET", KEYS[1], "change", ARGV[1], "markers", state.markers, "spent", state.spent)
return tonumber(ARGV[1])
