-- Ends a load by writing the state, which puts the sale on sale.
--
-- It uses up the note that `begin.lua` left, so it works once, and only on the server that has seen
-- the whole load. A resent call can therefore never bring old stock back.
--
-- ARGV: the counts of markers, spent keys and tickets that were loaded, then fields and values.

local server = server_id()
if not server or redis.call("HGET", KEYS[1], "loading") ~= server then
    stale("the load was interrupted")
end
local markers, spent, tickets = tonumber(ARGV[1]) or -1, tonumber(ARGV[2]) or -1, tonumber(ARGV[3]) or -1
check_counts(markers, 0, spent, tickets)

redis.call("HDEL", KEYS[1], "loading")
redis.call("HSET", KEYS[1], "markers", markers, "spent", spent, "tickets", tickets, "serial", 0, "admitted_at", clock())
redis.call("HSET", KEYS[1], "server", server, unpack(ARGV, 4))
return 1
