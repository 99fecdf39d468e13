"""Making a city from the files that people have: zones, trips, timetables and profiles."""
