-- Runs after the prelude in the scripts that move the waiting room's line.

--- The state with what `advance_line` needs, and these other numbers.
---@param ... string
---@return State
function state_with_line(...)
    return trusted_state("variants", "starts_at", "paused", "admit_per_second", "joined", "admitted", "admitted_at", ...)
end

--- Admits places at the sale's rate for the time that has passed, and writes the result.
--- Nobody is admitted while there is nothing to buy, and an empty line saves up at most 50 ms.
---@param state State
---@param now integer
function advance_line(state, now)
    local left = 0
    for variant = 0, state.variants - 1 do
        local units = units_of(variant)
        left = left + math.max(0, units.stock - units.taken)
    end
    if now < state.starts_at then
        state.admitted = 0
    elseif state.paused == 0 and left > 0 then
        local seconds = math.max(0, now - math.max(state.admitted_at, state.starts_at)) / 1000
        state.admitted = state.admitted + seconds * state.admit_per_second
    end
    -- This also takes back what was saved up under a higher rate.
    state.admitted = math.min(state.admitted, state.joined + math.max(1, state.admit_per_second / 20))
    redis.call("HSET", KEYS[1], "admitted", state.admitted, "admitted_at", now)
end
