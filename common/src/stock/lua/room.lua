-- Serves a batch of visits to the waiting room, and moves the line.
--
-- ARGV: a string with "j" (join) or "p" (poll) for each visit, then the buyers.
--
-- Returns the time, the state hash, the first ticket that this call gave out, and a string of four
-- bytes for each visit: its ticket plus one, or zero if it has none.

local state = state_with_line("ends_at", "early")
local now = clock()
advance_line(state, now)

local first_new = state.joined
local open = state.admit_per_second > 0 and (state.ends_at == 0 or now < state.ends_at)
local held = redis.call("HMGET", KEYS[6], unpack(ARGV, 2))
local given, added, answers = {}, {}, {}
for index = 1, #ARGV - 1 do
    local buyer = ARGV[index + 1]
    local ticket = held[index] or given[buyer]
    if not ticket and open and string.sub(ARGV[1], index, index) == "j" then
        ticket = struct.pack(">I4", state.joined + 1)
        state.joined = state.joined + 1
        given[buyer] = ticket
        added[#added + 1], added[#added + 2] = buyer, ticket
    end
    answers[index] = ticket or "\0\0\0\0"
end

if #added > 0 then
    redis.call("HSET", KEYS[6], unpack(added))
    local early = now < state.starts_at and state.joined or state.early
    redis.call("HSET", KEYS[1], "joined", state.joined, "early", early, "tickets", state.tickets + #added / 2)
end
return { now, redis.call("HGETALL", KEYS[1]), first_new, table.concat(answers) }
