"""Sends notices of asks, halted runs and failed undos by webhook, Slack and email."""
