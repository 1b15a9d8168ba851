list:
  - a
  # Between.
  - b
