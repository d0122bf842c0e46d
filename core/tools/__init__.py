"""What works on stored crawls: reading, merging, ranking, archiving and checking."""
