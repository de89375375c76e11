"""What a text can mean: a number, a date, a level or nothing."""
