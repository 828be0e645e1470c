"""Treatment effects from observational cohorts, with a bootstrap that refits every model.

>>> result = paribus.estimate(frame, treatment="statin", outcome="stroke", covariates="age + sex")
>>> result.to_frame()
"""

from ._commands import cate, convert, devices, diagnose, estimate, inspect, merge, simulate
from ._errors import BadInput, Error, GateFailed, NoResource, NotEstimable, Notice
from ._library import version as _version
from ._results import Diagnosis, Individuals, Result

__version__ = _version()

__all__ = [
    "BadInput",
    "Diagnosis",
    "Error",
    "GateFailed",
    "Individuals",
    "NoResource",
    "NotEstimable",
    "Notice",
    "Result",
    "cate",
    "convert",
    "devices",
    "diagnose",
    "estimate",
    "inspect",
    "merge",
    "simulate",
]
