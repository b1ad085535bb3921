"""Models that were written for other libraries, as our problems."""
