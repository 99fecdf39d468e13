"""`fedmaas forecast`: every provider, the coordinator and a keeper in one process."""
