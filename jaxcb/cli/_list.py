"""`jaxcb list`"""

import inspect
from collections.abc import Mapping
from typing import Any

from .._core import names


def list_names() -> None:
    """List the built-in policies and environments, with their options."""
    from ..environments._naming import MAKERS
    from ..policies._naming import built_in_policies

    _print_section("Policies", built_in_policies())
    _print_section("Environments", MAKERS)
    print("Options follow a name, as in hac-ucb:delta=0.01,trust_marginals=true.")
    print("A policy of your own is named module:Class.")


def _print_section(title: str, makers: Mapping[str, Any]) -> None:
    from ..policies._naming import with_policies_named

    print(title)
    width = max(map(len, makers))
    for name, maker in makers.items():
        summary = (inspect.getdoc(maker) or "").partition("\n")[0].replace("`", "")
        options = [
            key
            if each.default is None or each.default is each.empty
            else f"{key}={names.spell_value(with_policies_named(each.default))}"
            for key, each in inspect.signature(maker).parameters.items()
        ]
        print(f"  {name:{width}}  {summary}")
        if options:
            print(f"  {'':{width}}  options: {', '.join(options)}")
    print()
