"""One file for each way of reaching a model. Each is imported only when a user names it."""
