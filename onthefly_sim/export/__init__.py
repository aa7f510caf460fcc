"""Sessions as files, and as the objects of other toolkits."""
