"""The seats that are taken and the operators' link updates, in SQLite or in Redis."""
