"""Each public thing has one name, and nothing private is handed back."""

import collections
import inspect
import re

import typer.main

import jaxcb
from jaxcb.cli._app import app

MODULES = [jaxcb, *filter(inspect.ismodule, (getattr(jaxcb, name) for name in jaxcb.__all__))]
EXPORTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
}


def test_nothing_is_exported_twice():
    names = collections.defaultdict(list)
    for name, value in EXPORTS.items():
        names[id(value)].append(name)
    # The manual has long shown both of these.
    assert [both for both in names.values() if both[1:]] == [
        ["jaxcb.plot_regret", "jaxcb.plots.plot_regret"]
    ]


def handed_back():
    """The annotation of each public function's result, property and field."""
    for name, value in EXPORTS.items():
        members = vars(value) if inspect.isclass(value) else {"": value}
        if inspect.isclass(value):
            fields = inspect.get_annotations(value).items()
            yield from ((f"{name}.{key}", kind) for key, kind in fields if key[0] != "_")
        for key, member in members.items():
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            is_own_state = inspect.isclass(value) and issubclass(value, jaxcb.Policy)
            if inspect.isfunction(function) and not key.startswith("_") and not is_own_state:
                yield f"{name}.{key}", inspect.get_annotations(function).get("return")


def test_no_private_type_is_handed_back():
    public = {f"{value.__module__}.{value.__name__}" for value in EXPORTS.values()}
    named = {(x, y) for x, kind in handed_back() for y in re.findall(r"jaxcb\.[\w.]+", repr(kind))}
    assert len(named) > 40
    assert sorted(pair for pair in named if pair[1] not in public) == []


def test_no_flag_is_the_plural_of_another():
    for name, command in typer.main.get_command(app).commands.items():
        flags = {flag for option in command.params for flag in option.opts}
        # Sizes of a search's tables, beside the nodes of a network.
        assert {flag for flag in flags if f"{flag}s" in flags} <= {"--context"}, name


def test_a_task_can_be_made_for_any_environment():
    env = jaxcb.make_environment("asia")
    task = jaxcb.make_task(env, horizon=7)
    assert (task.marginals == env.marginals.astype(task.dtype)).all() and task.horizon == 7
    assert task.interventions.shape[0] == task.actions
    unlisted = jaxcb.make_task(jaxcb.make_environment("parallel", causes=30), horizon=7)
    assert (unlisted.actions, unlisted.has_table, unlisted.dtype) == (61, False, task.dtype)
    assert jaxcb.make_policy("ucb").init(unlisted).count.shape == (61,)
