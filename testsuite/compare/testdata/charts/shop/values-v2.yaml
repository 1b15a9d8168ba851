release: two
