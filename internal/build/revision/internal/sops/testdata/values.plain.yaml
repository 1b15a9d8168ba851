# A comment.
password: hunter2 # Another.
base: &base {port: 5432, ratio: 0.25}
db:
  <<: *base
  enabled: true
  since: 2026-01-02T03:04:05Z
  quoted: ["yes", "010", "1e3", "null", "", "${ x }", "café 🚢"]
  nothing: null
  none: {}
  empty: []
  pem: |2
      two
    lines  
users:
  - name: a
  - - nested
note_unencrypted: [in the clear, 1, 1.5, false]
