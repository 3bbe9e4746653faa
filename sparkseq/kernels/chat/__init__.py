"""Conversations to ids and a loss mask, through a chat template."""
