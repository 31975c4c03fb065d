"""A policy that keeps its own state, speaks in labels and can be saved."""

import contextlib
import dataclasses
import functools
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np

from .._core import checks
from .._core.arrays import pack, unpack
from .._core.contracts import Environment, Outcome, Policy, Task, task_for
from .._core.errors import InputError, warn_caller
from .._core.files import PathLike
from .._core.no_table import has_table, table_needed
from .._core.pytree import canonical, float_type, lists_as_arrays, unchecked_replace
from .._core.run_spec import Ties, checked_ties
from .._core.stacks import Members
from .._engine import seed_words
from .._engine.run import may_stop
from .._logs import Log, LogWarning
from ..policies._naming import as_policy, policy_name, short_name
from . import inputs, models, outcomes, steps, storage
from .columns import Columns, Reader, as_log, read_with_columns
from .covariates import Form, Record
from .history import History, Result
from .results import Results

if TYPE_CHECKING:
    import pandas as pd


class Ticket(NamedTuple):
    """A decision that awaits its outcome. Tickets are numbered from 0."""

    number: int
    action: str


class _Setting(NamedTuple):
    """What an environment or a file tells beyond the table. No form leaves the covariate open."""

    form: Form | None
    model: models.KeptModel | None


def _setting_of(env: Environment, task: Task) -> _Setting:
    return _Setting(Form(task.covariate, task.covariate_values), models.keep(task.model, env))


@functools.cache
def _cpu() -> Any:
    """One decision is too little work for a card. None, the default, if JAX is to use no CPU."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


class LivePolicy:
    """Runs a policy on real decisions. A call that raises changes nothing. Not thread-safe.

    It computes on the CPU even if JAX's default device is a card.

    Args:
        policy: A policy or its name.
        actions: The actions' labels, which are kept as text.
        contexts: The label of every context that can occur.
        marginals: `[A, Z]`, P(context | action) as far as it is known.
        horizon: How many decisions will be made.
        reward_range: The least and greatest reward.
        seed: For the order of preference among ties, and for a policy that draws at random.
        ties: As in `simulate`.
        lower_is_better: Whether the aim is a low reward. Rewards keep their own units.
        cuts: Edges by column, as in `read_log`, so that `observe` takes measurements. The contexts
            are the bins from the lowest up. Labels such as `"<= 5"` need no cuts.
        reward: The reward's column, or `(column, bin)` if a measurement in that bin counts as 1.
        covariate_values: If a whole number is seen before each decision, how many values it has.
        covariate: Or an example of what is seen: a number, an array, or a dict or tuple of them.
            With neither, a covariate that is given to the first decision is the example.

    Example:
        ```python
        live = jaxcb.LivePolicy.for_environment("ts", jaxcb.make_environment("asia"), horizon=100)
        ticket = live.select()
        live.observe(ticket, live.contexts[0], reward=1)
        print(live.summary())
        ```
    """

    _state: Any

    def __init__(
        self,
        policy: Policy | str,
        *,
        actions: Sequence[Any],
        contexts: Sequence[Any],
        marginals: Any,
        horizon: int,
        reward_range: tuple[float, float] = (0.0, 1.0),
        seed: int = 0,
        ties: Ties = "random",
        lower_is_better: bool = False,
        cuts: Mapping[str, float | Sequence[float]] | None = None,
        reward: str | tuple[str, Any] | None = None,
        covariate_values: int | None = None,
        covariate: Any = None,
        _setting: _Setting | None = None,
    ) -> None:
        # The state keeps its types, so later calls must keep the precision that it was made in.
        self._x64 = jax.enable_x64.value
        with self._computing():
            self._policy = as_policy(policy).replace()
            if Members.of_policy(self._policy).shape:
                name = short_name(self._policy)
                raise InputError(f"policy must be one policy, got the stack {name}")
            self._actions = inputs.label_list("actions", actions)
            self._contexts = inputs.label_list("contexts", contexts)
            self._marginals = inputs.marginal_table(marginals, self._actions, self._contexts)
            low, high = checks.reward_range(reward_range)
            self._range = float(low), float(high)
            self._seed = checks.whole_number("seed", seed, 0, checks.MAX_SEED)
            self._lower_is_better = checks.flag("lower_is_better", lower_is_better)
            form, model = _setting or (Form.declared(covariate, covariate_values), None)
            gains = tuple(sorted(map(self._gain, self._range)))
            task = Task(self._marginals, horizon, gains, model and model.model)
            self._horizon = int(task.horizon)
            self._ties = checked_ties("ties", ties)
            self._model = model
            self._is_declared = form is not None
            try:
                self._begin(task, form or Form())
            except Exception as error:
                if self._is_declared:
                    raise
                # If the policy cannot start without a covariate, one stands in for the first.
                try:
                    self._begin(task, Form(np.zeros((), np.int32)))
                except Exception:
                    raise error from error.__cause__
        self._reader = Reader(Columns.given(self._contexts, cuts, reward), self._contexts)
        if self._reader.columns.successes and self._range != (0, 1):
            raise InputError("reward_range does not go with a success value, which gives 0 or 1")
        self._history = History(len(self._actions), len(self._contexts))
        # What `act` gave for a ticket, which `update` needs while it is open.
        self._choices: dict[int, Any] = {}
        self._locked: Path | None = None

    @classmethod
    def for_environment(
        cls,
        policy: Policy | str,
        env: Environment,
        *,
        horizon: int,
        seed: int = 0,
        ties: Ties = "random",
        lower_is_better: bool = False,
    ) -> Self:
        """Take the labels and all that a learner is told from an environment."""
        with jax.default_device(_cpu()):
            task = task_for(env, horizon, asker="LivePolicy")
            if not has_table(env):
                raise InputError(
                    f"{table_needed('LivePolicy', type(env).__name__)}. For a policy that reads no "
                    "context, call LivePolicy with one context, and marginals that are all 1"
                )
            marginals, setting = np.asarray(task.marginals), _setting_of(env, task)
            policy = as_policy(policy)
            # Then the file need not hold the model, and `load` need not be given it.
            if setting.model and not steps.reads_model(canonical(lists_as_arrays(policy)), task):
                setting = setting._replace(model=None)
        low, high = getattr(env, "reward_range", (0.0, 1.0))
        return cls(
            policy,
            actions=getattr(env, "action_labels", None) or range(task.actions),
            contexts=getattr(env, "context_labels", None) or range(task.contexts),
            marginals=marginals,
            horizon=horizon,
            reward_range=(low, high),
            seed=seed,
            ties=ties,
            lower_is_better=lower_is_better,
            _setting=setting,
        )

    @classmethod
    def for_log(
        cls,
        policy: Policy | str,
        log: Any,
        *,
        horizon: int,
        seed: int = 0,
        ties: Ties = "random",
        warm_start: bool = True,
        **columns: Any,
    ) -> Self:
        """Go on from a randomised experiment. Outcomes are read by its columns and its bins.

        Args:
            log: A source for `read_log`, or a log that it gave, whose rewards are numbers by then.
            warm_start: Whether to learn from its rewards, or to take only labels and marginals.
            **columns: The arguments of `read_log`.
        """
        if columns.get("held_out") is not None:
            columns["seed"] = seed
        log, names = read_with_columns(log, columns)
        live = cls(
            policy,
            actions=log.action_labels,
            contexts=log.context_labels,
            marginals=log.marginals if log.told_marginals is None else log.told_marginals,
            horizon=horizon,
            reward_range=log.reward_range,
            seed=seed,
            ties=ties,
            lower_is_better=log.lower_is_better,
        )
        live._reader = Reader(names, live._contexts)
        if checks.flag("warm_start", warm_start):
            live.warm_start(log)
        return live

    @property
    def actions(self) -> tuple[str, ...]:
        """The actions' labels."""
        return self._actions

    @property
    def contexts(self) -> tuple[str, ...]:
        """The contexts' labels."""
        return self._contexts

    @property
    def rounds(self) -> int:
        """The decisions made so far, cancelled or not."""
        return self._history.rounds

    @property
    def remaining(self) -> int:
        """The decisions left before the horizon is used up."""
        return self._horizon - self.rounds

    @property
    def action_counts(self) -> dict[str, int]:
        """How often each action has been selected."""
        return dict(zip(self._actions, self._history.counts.tolist(), strict=True))

    @property
    def open_tickets(self) -> tuple[Ticket, ...]:
        """The tickets that await their outcome, the oldest first."""
        return tuple(map(self._ticket, self._history.open))

    @property
    def retired(self) -> tuple[str, ...]:
        """The actions that are no longer selected."""
        return tuple(self._actions[index] for index in np.flatnonzero(self._history.retired))

    @property
    def stopped(self) -> bool:
        """Whether the policy has stopped. It then stays so, and `recommend` gives its answer.

        It is asked on the outcomes so far: here, before each decision, and on saving. A rule that
        reads the covariate can be asked only by `select`.
        """
        return self._stops(None)

    def select(self, covariate: Any = None) -> Ticket:
        """Make the next decision, on the outcomes observed so far and on its covariate if any."""
        (ticket,) = self._select([covariate], is_batch=False)
        return ticket

    def select_batch(self, size: int, covariates: Sequence[Any] | None = None) -> list[Ticket]:
        """Make `size` decisions as a numbered batch, in which a control has its least share.

        Args:
            size: There are fewer if the policy stops on the way.
            covariates: One for each decision.
        """
        size = checks.whole_number("size", size)
        if covariates is None:
            self._require_rounds(size)
            covariates = [None] * size
        return self._select(inputs.one_for_each("covariates", covariates, size), is_batch=True)

    def observe(self, ticket: Ticket | int, context: Any, reward: Any) -> None:
        """Learn the outcome of a ticket, or of its number. Any order will do, each ticket once.

        Args:
            context: A label, a measurement if the contexts are bins, or a mapping by column.
            reward: A number, or a mapping with the reward's column. Where a measurement decides
                success, give it in a mapping, or give True or False.
        """
        number = self._open_number(ticket)
        with self._computing():
            self._learn({number: self._result(context, reward)})
        del self._choices[number]

    def observe_table(
        self,
        source: Any,
        *,
        sheet: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> dict[str, int]:
        """Learn the outcomes in a table, which is read as `read_log` would read it.

        It has the columns `ticket`, `context` and `reward`, or those of the campaign's log. A
        column of actions is checked against the tickets. A row with a blank is left open, and one
        that repeats a known outcome is passed over. If any row is refused, nothing is learned.

        Returns:
            How many rows were `new`, `repeated` and `pending`.
        """
        options = {"sheet": sheet, "separator": separator, "decimal": decimal, "encoding": encoding}
        with self._computing():
            try:
                rows = self._reader.rows(source, options)
                new, counts = outcomes.sort_rows(
                    rows, self._reader, self._history, self._actions, self._result
                )
            except InputError as error:
                is_path = isinstance(source, str | os.PathLike)
                raise InputError(f"{source}: {error}" if is_path else str(error)) from None
            self._learn(new)
        return counts

    def cancel(self, ticket: Ticket | int) -> None:
        """Close a ticket that will have no outcome. Its number and its round stay used."""
        number = self._open_number(ticket)
        with self._changing():
            self._history.add("cancel", number)

    def retire(self, action: Any) -> None:
        """Never select or recommend an action again. Its open tickets can still be observed."""
        index, history = inputs.action_index(action, self._actions), self._history
        self._require_learning_from_others("have an action retired")
        if history.retired[index]:
            return
        if index == history.control and history.share:
            raise InputError(
                f"{self._actions[index]!r} is the control: take away its least share first"
            )
        if (~history.retired).sum() == 1:
            raise InputError(f"{self._actions[index]!r} is the only action that is left")
        with self._changing():
            history.add("retire", index)

    def set_control(self, action: Any, least_share: float = 0.0) -> None:
        """Name the action that `summary` compares with, or None for none.

        Args:
            least_share: From now on it gets at least this share of the decisions, and of each
                batch, rounded up.
        """
        index = None if action is None else inputs.action_index(action, self._actions)
        if not (isinstance(least_share, numbers.Real) and 0 <= least_share < 1):
            raise InputError(f"the least share must be at least 0 and below 1, got {least_share!r}")
        if least_share:
            self._require_learning_from_others("give a control a least share")
            if index is None or self._history.retired[index]:
                raise InputError("a least share needs a control that is not retired")
        with self._changing():
            self._history.add("control", index, float(least_share))

    def warm_start(
        self, log: Any, *, shuffle: bool = True, allow_repeat: bool = False, **columns: Any
    ) -> None:
        """Learn from a randomised experiment's log. Its rows do not count towards the horizon.

        A log with strata is learned and recorded with its rows reweighted to their overall shares.

        Args:
            log: A log from `read_log`, or a source for it.
            shuffle: Replay the rows in a seeded random order, since a sorted or grouped log would
                mislead a policy that decides something early. False keeps the file's order.
            allow_repeat: Accept new observations that happen to equal earlier ones.
            **columns: The arguments of `read_log`.
        """
        self._require_learning_from_others("be warm-started")
        if self._covariates.blank is not None:
            raise InputError(
                "this campaign has a covariate, and a log has none for its rows: a warm start "
                "would credit them to the wrong one"
            )
        rng = np.random.default_rng(self._seed) if checks.flag("shuffle", shuffle) else None
        log = as_log(log, columns)
        if log.lower_is_better and not self._lower_is_better:
            raise InputError("lower is better in this log, and higher in the campaign")
        with self._changing():
            for reward in (log.rows.rewards.min(), log.rows.rewards.max()):
                inputs.checked_reward(float(reward), *self._range)
            rows = inputs.logged_rows(log, self._actions, self._contexts)
            grouped = inputs.grouped(rows)
            may_repeat = checks.flag("allow_repeat", allow_repeat)
            if not may_repeat and (earlier := self._history.repeated_by(rows)):
                raise InputError(
                    f"this log repeats the observations of {earlier}, which would count twice. "
                    "Give only new rows or, if these just happen to be the same, pass "
                    "allow_repeat=True"
                )
            if log.stratum_columns:
                self._history.add("unadjusted", *(column.tolist() for column in grouped))
                rows = grouped = inputs.standardised(rows, log)
            rows = grouped if shuffle else rows
            rounds = inputs.rounds(rows._replace(rewards=self._gain(rows.rewards)), rng)
            self._state = steps.replay(self._now(), self._state, self._clock(), rounds)
            self._history.add("warm_start", *(column.tolist() for column in grouped))

    def recommend(self, covariate: Any = None) -> str | None:
        """The best action by the outcomes so far, and never a retired one. None with no outcome.

        Once the policy has stopped, it is the action that it stopped on.

        Args:
            covariate: The one to recommend for. It is needed if the policy's answer depends on it.
        """
        record = self._record_for("recommend", covariate)
        action = self._recommended(record)
        return None if action is None else self._actions[action]

    def summary(
        self, control: Any = None, *, warm_starts: bool = True, covariate: Any = None
    ) -> "pd.DataFrame":
        """Each action's `count`, `mean`, 95% interval from `low` to `high`, and `chance_of_best`.

        The intervals hold however often they are read, and although the policy adapts.

        Args:
            control: An action to give each one's `difference` from. By default `set_control`'s.
            warm_starts: Whether their observations count too.
            covariate: Count only the tickets that had it. It is needed if the policy acts on the
                covariate, which confounds the actions' overall means.
        """
        if control is None and self._history.control is not None:
            control = self._actions[self._history.control]
        results = self._noted_results(self._record_for("act", covariate))
        return results.summary(control, checks.flag("warm_starts", warm_starts))

    def contenders(self, covariate: Any = None) -> tuple[str, ...]:
        """The actions that may be the best, the likeliest first. One alone is a clear winner.

        An action is left out if it is retired, or if the interval of its difference from the
        leader shows it to be worse. `covariate` is as in `summary`.
        """
        return self._results(self._record_for("act", covariate)).contenders()

    def history(self) -> "pd.DataFrame":
        """A row for each ticket: its batch, action, status, outcome, covariate and measurements."""
        return self._noted_results().tickets()

    def log(self, *, warm_starts: bool = True, covariate: Any = None) -> Log:
        """The observations as `read_log` would give them. The arguments are as in `summary`."""
        results = self._noted_results(self._record_for("act", covariate))
        return results.log(checks.flag("warm_starts", warm_starts))

    def diagnostics(self, covariate: Any = None) -> dict[str, Any]:
        """The policy's own facts about the run, such as whether HAC-UCB has switched."""
        policy, task, _ = self._now(self._record_for("diagnostics", covariate))
        with self._computing():
            facts = policy.diagnostics(self._state, task)
        return {name: np.asarray(value).tolist() for name, value in facts.items()}

    def save(self, path: PathLike) -> None:
        """Write everything as JSON. The file is replaced whole or not at all.

        Only an earlier state of this campaign is replaced. Any other file is refused.
        """
        # Whoever reads the file then sees a stop that no later outcome can take back. A faulty
        # rule is for `select` to report, and must not keep the outcomes from being saved.
        with contextlib.suppress(Exception):
            self._stops(None)
        document = {
            "format": storage.FORMAT,
            "version": storage.VERSION,
            "policy": policy_name(self._policy),
            "settings": storage.settings_of(self._policy),
            "actions": list(self._actions),
            "contexts": list(self._contexts),
            "marginals": self._marginals.tolist(),
            "horizon": self._horizon,
            "reward_range": [end if np.isfinite(end) else str(end) for end in self._range],
            "seed": self._seed,
            "ties": self._ties,
            "lower_is_better": self._lower_is_better,
            "columns": dataclasses.asdict(self._reader.columns),
            "covariate": self._covariates.document() if self._is_declared else None,
            "model": self._model and self._model.document,
            "state": pack(self._state),
            "open_tickets": [[x, pack(self._choices[x])] for x in self._history.open],
            "history": self._history.events,
        }
        is_held = storage.real_path(path) == self._locked
        with contextlib.nullcontext() if is_held else storage.locked(path):
            storage.write(document, self._policy, path)

    @classmethod
    def load(
        cls, path: PathLike, *, policy: Policy | str | None = None, env: Environment | None = None
    ) -> Self:
        """Continue from a saved file. A policy that is not built in must be passed again.

        So must the environment, if the policy reads a model or a covariate of a class of your own.
        """
        with storage.reading(path) as document, jax.default_device(_cpu()):
            return cls._restore(document, policy, env)

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, path: PathLike, *, policy: Policy | str | None = None, env: Environment | None = None
    ) -> Iterator[Self]:
        """Lock a saved file, load it, and save it as the `with` block ends, even on an error.

        Other processes and threads wait for their turn.
        """
        if not (real := storage.real_path(path)).exists():
            raise InputError(f"cannot read {path}: there is no such file")
        with storage.locked(path):
            live = cls.load(path, policy=policy, env=env)
            live._locked, events = real, len(live._history.events)
            try:
                yield live
            finally:
                try:
                    if len(live._history.events) > events:
                        live.save(real)
                finally:
                    live._locked = None

    @classmethod
    def _restore(
        cls, document: dict[str, Any], policy: Policy | str | None, env: Environment | None
    ) -> Self:
        policy = (
            storage.built_in_policy(document["policy"]) if policy is None else as_policy(policy)
        )
        storage.check_settings(policy, document["settings"])
        given = ("actions", "contexts", "marginals", "horizon", "seed", "ties", "lower_is_better")
        low, high = map(float, document["reward_range"])
        told = _Setting(None, None)
        if env is not None:
            told = _setting_of(env, task_for(env, document["horizon"], asker="LivePolicy"))
        form = document.get("covariate") and Form.from_document(document["covariate"], told.form)
        setting = _Setting(form, models.restore(document.get("model"), told.model))
        options = {key: document[key] for key in given}
        live = cls(policy, reward_range=(low, high), _setting=setting, **options)
        # Before its first decision, a policy may lack the covariate that it needs to act.
        choice = document["open_tickets"] and steps.act(live._told, live._state, live._clock())[0]
        live._state = jax.device_put(unpack(document["state"], live._state), _cpu())
        live._reader = Reader(Columns(**document["columns"]), live._contexts)
        live._history = history = History(*live._history.shape, document["history"])
        live._choices = {x: unpack(packed, choice) for x, packed in document["open_tickets"]}
        chosen = {number: int(choice.action) for number, choice in live._choices.items()}
        if live.remaining < 0 or chosen != {x: history.actions[x] for x in history.open}:
            raise InputError("its history does not match its open tickets or its horizon")
        if len(history.covariates) != (0 if live._covariates.blank is None else live.rounds):
            raise InputError("its history does not match its covariate")
        return live

    def __repr__(self) -> str:
        progress = f"{self.rounds:,} of {self._horizon:,} rounds, {len(self._history.open):,} open"
        if self._history.stop:
            progress += ", stopped"
        return f"LivePolicy({short_name(self._policy)}, {progress})"

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        with jax.enable_x64(self._x64), jax.default_device(_cpu()):
            yield

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Undo everything on an error or on Ctrl-C, so that the state and the history agree."""
        before, events = dict(vars(self)), len(self._history.events)
        try:
            with self._computing():
                yield
        except BaseException:
            vars(self).update(before)
            if len(self._history.events) > events:
                self._history = History(*self._history.shape, self._history.events[:events])
            raise

    def _begin(self, task: Task, form: Form) -> None:
        self._covariates: Form = form
        task = unchecked_replace(task, covariate=form.blank, covariate_values=form.values)
        self._policy.validate(jax.device_get(task))
        self._told = steps.tell(
            jax.device_put(canonical(lists_as_arrays(self._policy)), _cpu()),
            task,
            seed_words(self._seed) if self._ties == "random" else None,
        )
        self._state = self._first_state = steps.start(self._told, seed_words(self._seed))
        self._may_stop: bool | None = None
        self._reading: dict[str, bool] = {}

    def _now(self, record: Record | None = None) -> steps.Told:
        told = self._told
        if self._history.retired.any():
            told = told.with_task(retired=self._history.retired.copy())
        if record is not None:
            told = told.with_task(covariate=self._covariates.covariate(record))
        return told

    def _reads_covariate(self, method: str) -> bool:
        """Whether one of the policy's methods does."""
        if self._covariates.blank is not None and method not in self._reading:
            with self._computing():
                self._reading[method] = steps.reads_covariate(self._told, self._state, method)
        return self._reading.get(method, False)

    def _record_for(self, method: str, covariate: Any) -> Record | None:
        """A covariate that may be left out unless that method of the policy reads it."""
        if covariate is not None:
            return self._covariates.record(covariate)
        if self._reads_covariate(method):
            raise InputError(
                f"{short_name(self._policy)} reads the covariate in {method}, so no one answer "
                "holds for all of them: give covariate=, or see history() for every ticket"
            )
        return None

    def _stops(self, record: Record | None) -> bool:
        """Ask the policy as a run does before a round, and note a stop in the history."""
        if self._history.stop or not self.remaining:
            return self._history.stop is not None
        told = self._now(record)
        with self._computing():
            if record is None and self._reads_covariate("should_stop"):
                return False
            if self._may_stop is None:
                self._may_stop = may_stop(told.policy, self._state, told.task)
            if not (self._may_stop and steps.should_stop(told, self._state, self._clock().t)):
                return False
        action = None if self._reads_covariate("recommend") else self._recommended(None)
        with self._changing():
            self._history.add("stop", action, pack(self._state))
        return True

    def _recommended(self, record: Record | None) -> int | None:
        history, state = self._history, self._state
        policy, task, _ = self._now(record)
        with self._computing():
            if stop := history.stop:
                if stop.action is not None and not history.retired[stop.action]:
                    return stop.action
                state = jax.device_put(unpack(stop.state, state))
            if not history.moments[0].any() and (
                history.unrecorded is None or pack(state) == pack(self._first_state)
            ):
                return None
            action = policy.recommend(state, task)
        if action is not None and not history.retired[self._checked_action(action)]:
            return int(action)
        if (history.unrecorded or 0) > history.moments[0].sum():
            # Most outcomes are not on record, but the policy's choices reflect them.
            return int(np.where(history.retired, -1, history.counts).argmax())
        leader = self._results(record if self._covariates.is_discrete else None).leader()
        return None if leader is None else self._actions.index(leader)

    def _select(self, covariates: Sequence[Any], is_batch: bool) -> list[Ticket]:
        first = self.rounds
        self._require_rounds(len(covariates))
        with self._changing():
            is_open = not (self._is_declared or first or self._history.warm_starts)
            if is_open and (form := Form.declared(covariates[0])):
                self._begin(self._told.task, form)
                self._is_declared = True
            records = [self._covariates.record(covariate) for covariate in covariates]
            if not first and records[0] is not None:
                # As in a run, `init` sees the first covariate. Nothing has been learned yet.
                self._state = steps.start(self._now(records[0]), seed_words(self._seed))
            for record in records:
                if self._stops(record):
                    break
                if is_batch and self.rounds == first:
                    self._history.add("batch", len(records))
                self._choices[self.rounds] = choice = self._decide(record)
                self._history.add("select", int(choice.action), *filter(None, [record]))
        if self.rounds == first:
            raise self._stopped_error(records[0])
        return [self._ticket(number) for number in range(first, self.rounds)]

    def _stopped_error(self, record: Record | None) -> InputError:
        if record is None and self._reads_covariate("recommend"):
            answer = "an action for each covariate"
        else:
            action = self._recommended(record)
            answer = "nothing" if action is None else repr(self._actions[action])
        return InputError(
            f"{short_name(self._policy)} has stopped after {self.rounds:,} decisions, and "
            f"recommends {answer}. Open tickets can still be observed"
        )

    def _clock(self) -> steps.Clock:
        # Were the control's rounds counted, a rotation could skip the same action every time.
        turns = np.int32(self._history.turns)
        return steps.Clock(seed_words(self._seed), turns, np.int32(self.rounds))

    def _decide(self, record: Record | None) -> Any:
        history, told, clock = self._history, self._now(record), self._clock()
        for choice, nan in steps.choices(told, self._state, clock):
            if not 0 <= choice.action < len(self._actions):
                name = short_name(self._policy)
                if cause := steps.cause_of_bad_choice(name, told, self._state, clock):
                    raise InputError(f"round {self.rounds + 1} went wrong: {cause}")
            action = self._checked_action(choice.action)
            if nan.cause and history.moments[0, action]:
                raise InputError(f"round {self.rounds + 1} went wrong: {nan.cause}")
            if history.owes_control:
                return choice._replace(action=np.array(history.control, choice.action.dtype))
            if not history.retired[action]:
                return choice
        # A rotation, or a policy's own argmax, insists on the retired action.
        results = self._results(record if self._covariates.is_discrete else None)
        action = results.draw_best(np.random.default_rng([self._seed, self.rounds]))
        return choice._replace(action=np.array(action, choice.action.dtype))

    def _result(self, context: Any, reward: Any) -> Result:
        index, measured = self._reader.context(context)
        number, more = self._reader.reward(reward)
        return Result(index, inputs.checked_reward(number, *self._range), measured | more)

    def _learn(self, results: Mapping[int, Result]) -> None:
        with self._changing():
            for number, (context, reward, measured) in sorted(results.items()):
                told = self._now(self._history.covariates.get(number))
                outcome = Outcome(np.int32(context), np.array(self._gain(reward), float_type()))
                self._state = steps.update(told, self._state, self._choices[number], outcome)
                raw = [measured] if measured else []
                self._history.add("observe", number, context, reward, *raw)

    def _gain(self, reward: Any) -> Any:
        """What the policy maximises. A bounded range is turned over within itself."""
        if not self._lower_is_better:
            return reward
        low, high = self._range
        return np.clip(low + high - reward, low, high) if np.isfinite(high - low) else -reward

    def _results(self, record: Record | None = None) -> Results:
        labels = self._actions, self._contexts
        return Results(self._history.given(record), *labels, self._range, self._lower_is_better)

    def _noted_results(self, record: Record | None = None) -> Results:
        for note in (results := self._results(record)).notes():
            warn_caller(note, LogWarning)
        return results

    def _ticket(self, number: int) -> Ticket:
        return Ticket(number, self._actions[self._history.actions[number]])

    def _open_number(self, ticket: Ticket | int) -> int:
        number = ticket.number if isinstance(ticket, Ticket) else ticket
        number = checks.whole_number("ticket", number, least=0)
        outcomes.require_open(number, self._history)
        if isinstance(ticket, Ticket) and ticket != self._ticket(number):
            raise InputError(f"{ticket} is not from this policy, which has {self._ticket(number)}")
        return number

    def _require_rounds(self, count: int) -> None:
        if self._history.stop or (count > self.remaining and self.stopped):
            raise self._stopped_error(None)
        if not self.remaining:
            raise InputError(
                f"the horizon of {self._horizon:,} rounds is used up. Open tickets can still be "
                "observed. To go on, warm-start a new campaign from the log of this one"
            )
        if count > self.remaining:
            raise InputError(f"only {self.remaining:,} rounds are left, too few for {count:,}")

    def _require_learning_from_others(self, purpose: str) -> None:
        if not self._policy.learns_from_logs:
            raise InputError(
                f"{short_name(self._policy)} cannot {purpose}: it learns only from actions that it "
                "chose itself, with its own chances"
            )

    def _checked_action(self, action: Any) -> int:
        if not 0 <= int(action) < len(self._actions):
            raise InputError(
                f"{short_name(self._policy)} had a NaN index or chose an action out of range"
            )
        return int(action)
