-- Reads a sale at one instant.
--
-- Returns the time in milliseconds, the state hash, and the fields of the outbox.

trusted_state()
return { clock(), redis.call("HGETALL", KEYS[1]), redis.call("HKEYS", KEYS[4]) }
