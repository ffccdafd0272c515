-- Pauses the sale without MySQL.
--
-- Returns the time of this decision, which is later than that of any before it.

local state = state_with_line("switched_at")
local now = clock()
advance_line(state, now)
local at = math.max(now, state.switched_at + 1)
redis.call("HSET", KEYS[1], "paused", 1, "switched_at", at)
return at
