"""Strategies and clusters."""
