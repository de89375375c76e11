"""Tables whose rows are ordered in time: the column that orders them, and the backtest."""
