"""One exception for each of the command line's error codes, and the package's warnings."""

from typing import ClassVar


class Error(Exception):
    """Anything that liop could not do. Its text says what happened, and what to do next."""

    code: ClassVar[str] = "error"
    #: Of an answer that waits for the steward: the id to give the steward.
    id: str | None = None


class LocalError(Error):
    """A failure on this machine: a file, a key or a port."""

    code = "local"


class UsageError(Error, ValueError):
    """The call was wrong."""

    code = "usage"


class NotFound(Error):
    """There is no such dataset, site or tool in reach."""

    code = "not_found"


class Unreachable(Error):
    """No peer could be reached in time."""

    code = "unreachable"


class BadReceipt(Error):
    """A receipt or a signature does not verify."""

    code = "bad_receipt"


class Refused(Error):
    """The logic was refused, or it failed. Each reason has a class of its own."""


class NotAllowed(Refused):
    """The steward has not allowed this agent, or has rejected this logic."""

    code = "not_allowed"


class RateLimited(Refused):
    """This agent sent too many requests in a minute."""

    code = "rate_limited"


class Busy(Refused):
    """The node's queue is full."""

    code = "busy"


class TooLarge(Refused):
    """The request is over a size limit."""

    code = "too_large"


class ApprovalRequired(Refused):
    """The answer waits for the steward under `id`. Ask again later, or with `wait=True`."""

    code = "approval_required"


class BudgetExhausted(Refused):
    """A column's budget, or the privacy budget, is spent."""

    code = "budget_exhausted"


class InvalidLogic(Refused):
    """The logic was refused before it ran, at no charge."""

    code = "invalid_logic"


class SandboxViolation(Refused):
    """The logic asks for something that the sandbox does not offer."""

    code = "sandbox_violation"


class LogicFailed(Refused):
    """The logic threw, or gave no usable result."""

    code = "logic_failed"


class LimitExceeded(Refused):
    """The logic ran out of time, fuel or memory."""

    code = "limit_exceeded"


class EgressViolation(Refused):
    """The result may not leave the node."""

    code = "egress_violation"


class Unavailable(Refused):
    """The node cannot answer now."""

    code = "unavailable"


class LiopWarning(UserWarning):
    """Something that the reader of a result should know."""


class WithheldWarning(LiopWarning):
    """A number is withheld or lacks some site's share, or a group is left out."""


class MissingSiteWarning(LiopWarning):
    """A site of the dataset is not in the result."""
