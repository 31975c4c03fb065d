from ._core.errors import InputError as InputError
