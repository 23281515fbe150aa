# What Valkey gives its scripts, for the linter.
base: lua51
globals:
  redis: {any: true}
  KEYS: {any: true}
  ARGV: {any: true}
  cjson: {any: true}
