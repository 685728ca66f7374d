"""Lets a test import its helpers as tests.<folder>.<module>."""
