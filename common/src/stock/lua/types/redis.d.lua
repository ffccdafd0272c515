---@meta
-- What Redis gives a script, for the type checker.

---@type string[]
KEYS = {}
---@type string[]
ARGV = {}

---@class redis
---@field call fun(command: string, ...: string|number): any
---@field error_reply fun(message: string): table
redis = {}

---@class struct
---@field pack fun(format: string, ...: number|string): string
---@field unpack fun(format: string, data: string, position?: integer): ...: integer
struct = {}

---@class bit
---@field band fun(a: integer, b: integer): integer
bit = {}
