-- Starts the load of an epoch, and notes which server it starts on.
--
-- Running it again on a sale that is open does nothing.

local server = server_id()
if not server then
    stale("the server is a replica")
end
if redis.call("EXISTS", KEYS[1]) == 0 then
    redis.call("HSET", KEYS[1], "loading", server)
    redis.call("HSET", KEYS[4], "", "")
end
return 1
