a: |+2
    kept

b: >-
  folded
   more

  text
c: "\t\x41\u00e9\U0001F600\N \
  joined"
d: 'it''s

  two'
