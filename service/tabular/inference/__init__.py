"""What each column of an upload holds."""
