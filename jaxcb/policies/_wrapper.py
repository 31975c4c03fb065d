"""A policy that plays another, and is of that one's kind."""

from .._core.contracts import Policy


class Wrapper(Policy):
    """Its subclass has a field `base`."""

    def _base(self) -> Policy:
        return vars(self)["base"]

    @property
    def learns_from_logs(self) -> bool:  # type: ignore[override]
        return self._base().learns_from_logs

    @property
    def only_explores(self) -> bool:  # type: ignore[override]
        return self._base().only_explores

    @property
    def pools_by_context(self) -> bool:  # type: ignore[override]
        return self._base().pools_by_context

    @property
    def diagnostics_by_action(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._base().diagnostics_by_action
