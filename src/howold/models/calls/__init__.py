"""Calls that cost time or money: the store, the spending cap, the retry loop and the batch APIs."""
