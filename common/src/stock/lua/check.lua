-- Shows that scripts may do what the others need.
--
-- Returns the server's identity, its eviction policy and the time.

local policy = string.match(redis.call("INFO", "memory"), "maxmemory_policy:([%w-]+)")
return { server_id() or "", policy or "unknown", clock() }
