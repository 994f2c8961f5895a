"""Errors that commands report in one line, without a traceback."""


class UserError(ValueError):
    """An error that the user can correct. The message names the cause and the hint."""

    exit_status = 1

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of the traceback."""
        return [f"error: {self}"]


class OptionError(UserError):
    exit_status = 2
