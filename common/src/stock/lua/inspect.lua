-- Reads a sale at one instant.
--
-- Returns the time in milliseconds, the state hash, and the fields of the outbox.

local _, fields = trusted_state()
return { clock(), fields, redis.call("HKEYS", KEYS[4]) }
