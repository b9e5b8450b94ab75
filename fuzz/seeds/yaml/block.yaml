%YAML 1.1
--- # one
base: &base
  mode: 0644
  on: off
list:
- <<: *base
  ? long key
  : [1_000, 0x1f, -.5e3, ~, 2024-01-02]
- - !!str 1
  - !!binary aGk=
...
---
a: plain
  continued # note
