"""The web page, and the charts that it shows."""
