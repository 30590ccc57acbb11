"""Judging whether something happens to far more images than in the reference."""

import numpy as np
from numpy.typing import NDArray

from mmc_exporter.domain.signals import Rate, SignalState

BY_CHANCE = 1e-6
IMAGE_FAULT_MARGIN = 0.08  # for rejected and unreadable images. If 2% are usual, the bar is at 10%
RATES_TEXT = "{recent} in the last week; {reference} in the reference"


def rate_of(events: NDArray[np.bool_]) -> Rate | None:
    return Rate(float(events.mean()), len(events)) if len(events) else None


def compare_rates(
    recent: NDArray[np.bool_], reference: NDArray[np.bool_], margin: float
) -> tuple[SignalState, dict[str, Rate]]:
    """`far_above` against the reference's rate, with the figures that RATES_TEXT names."""
    now, then = rate_of(recent), rate_of(reference)
    if now is None or then is None:
        return SignalState.UNKNOWN, {}
    # Laplace's estimate, since something that the reference never had is still not impossible.
    usual = (int(reference.sum()) + 1) / (len(reference) + 2)
    return far_above(recent, usual, margin), {"recent": now, "reference": then}


def far_above(events: NDArray[np.bool_], usual: float, margin: float) -> SignalState:
    """Raised if the share of `events` is `margin` of the way from `usual` to 100%, and chance cannot explain that.

    A share that high among so few images that chance could explain it is unknown.
    """
    from scipy.special import bdtrc

    if events.mean() < usual + margin * (1 - usual):
        return SignalState.CLEAR
    return SignalState.RAISED if bdtrc(int(events.sum()) - 1, len(events), usual) < BY_CHANCE else SignalState.UNKNOWN
