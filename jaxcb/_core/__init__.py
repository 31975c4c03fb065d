"""Pytrees, input checks and the contracts: what every other layer builds on."""
