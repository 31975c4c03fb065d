"""Checks on users' code, which refuse a run whose numbers would be wrong in silence."""
