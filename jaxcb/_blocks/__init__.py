"""The building blocks of policies and environments: tallies, arg-max and sampling."""
