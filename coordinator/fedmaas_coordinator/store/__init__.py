"""What a coordinator keeps. The rules are written once, over `Records` in SQLite or in Redis."""
