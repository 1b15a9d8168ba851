release: one
