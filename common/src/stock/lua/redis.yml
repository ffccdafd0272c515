# The globals that Redis and the shared scripts define, for the linter.
base: lua51
globals:
  KEYS: { any: true }
  ARGV: { any: true }
  redis: { any: true }
  struct: { any: true }
  bit: { any: true }
  server_id: { property: full-write, any: true }
  clock: { property: full-write, any: true }
  stale: { property: full-write, any: true }
  check_counts: { property: full-write, any: true }
  trusted_state: { property: full-write, any: true }
  units_of: { property: full-write, any: true }
  state_with_line: { property: full-write, any: true }
  advance_line: { property: full-write, any: true }
