"""One HTML file about a replay, which opens offline and whose size doesn't grow with the input."""
