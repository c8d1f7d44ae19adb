"""Ask questions of tables that you may not see.

import liop

heart = liop.connect(bootstrap=ADDR).dataset("heart", all_sites=True)
heart.sql("select sex, count(*) as n from heart group by sex")
heart.fit("I(num > 0) ~ age + C(cp)", family="binomial").plot()
"""

from ._client import Client, connect, verify
from ._dataset import Dataset, Options
from ._description import Description
from ._models import Curves, Fit
from ._native import VERSION as __version__
from ._receipt import Receipt
from ._tables import Histogram, Table, Table1
from .errors import (
    ApprovalRequired,
    BadReceipt,
    BudgetExhausted,
    Busy,
    EgressViolation,
    Error,
    InvalidLogic,
    LimitExceeded,
    LiopWarning,
    LocalError,
    LogicFailed,
    MissingSiteWarning,
    NotAllowed,
    NotFound,
    RateLimited,
    Refused,
    SandboxViolation,
    TooLarge,
    Unavailable,
    Unreachable,
    UsageError,
    WithheldWarning,
)

__all__ = [
    "ApprovalRequired",
    "BadReceipt",
    "BudgetExhausted",
    "Busy",
    "Client",
    "Curves",
    "Dataset",
    "Description",
    "EgressViolation",
    "Error",
    "Fit",
    "Histogram",
    "InvalidLogic",
    "LimitExceeded",
    "LiopWarning",
    "LocalError",
    "LogicFailed",
    "MissingSiteWarning",
    "NotAllowed",
    "NotFound",
    "Options",
    "RateLimited",
    "Receipt",
    "Refused",
    "SandboxViolation",
    "Table",
    "Table1",
    "TooLarge",
    "Unavailable",
    "Unreachable",
    "UsageError",
    "WithheldWarning",
    "__version__",
    "connect",
    "verify",
]
