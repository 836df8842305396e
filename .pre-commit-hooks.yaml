# Files are matched by name, since `.hip` has no type tag.
- id: regfix
  name: regfix
  description: Find what nearly always costs a GPU kernel registers. Needs no compiler.
  entry: regfix check
  language: python
  files: &sources (?i)\.(c|cc|cpp|cxx|c\+\+|cu|cuh|hip|sycl|h|hh|hpp|hxx|h\+\+|inl|inc|ipp|tpp|tcc)$
  require_serial: true

- id: regfix-fix
  name: regfix (fix)
  description: The same, and make the safe fixes.
  entry: regfix check --fix
  language: python
  files: *sources
  require_serial: true

- id: regfix-budget
  name: regfix (register budget)
  description: Fail if a kernel spills more or loses occupancy. Needs a GPU compiler, but no GPU.
  entry: regfix report
  args: [--baseline, regfix-baseline.json]
  language: python
  files: *sources
  require_serial: true
