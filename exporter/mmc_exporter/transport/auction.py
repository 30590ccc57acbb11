"""Bertsekas's auction with ε-scaling, for the assignment of m points (bidders) to m others (columns).

The matrix that it reads holds only lower bounds on the costs. A bidder keeps a shortlist of its cheapest columns and
a bound on all the rest, which stays true because prices only rise. In the late rounds a bid wins only after its cost
has been worked out in float64. So when the last round ends, each bidder truly pays within ε of its best choice
(ε-complementary slackness), and the mean cost is within ε of the optimum, however poor the lower bounds were.

Money is in whole ticks, shifted left so that a shortlist entry is one integer: cost | _EXACT | column.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mmc_exporter.transport.simd import FLOOR, LANES, cheapest, decode, prefetch

TOLERANCE = 1e-5
MAX_SIZE = _COLUMN = 0xFFFF
_EXACT = 1 << 16
_TICK = 1 << 17
_MAX_COST_TICKS = 2.0**40  # ticks in the largest possible cost
_INFINITE = 1 << 62
_EPSILON_DIVISOR = 5  # of ε from round to round
_EXACT_SHORTLIST_SIZE = 24

# Without reference counts, an array costs nothing to pass.
_inlined = njit(nogil=True, error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)


@njit(nogil=True, fastmath=True, no_cpython_wrapper=True, _nrt=False)
def _exact_entry(point: NDArray, other: NDArray, column: int, ticks: float) -> np.int64:
    total = 0.0
    for k in range(len(point)):
        difference = np.float64(point[k]) - np.float64(other[k])
        total += difference * difference
    return np.int64(np.sqrt(total) * ticks) * _TICK + _EXACT + column


@_inlined
def _best_two(entries: NDArray, count: int, prices: NDArray) -> tuple[int, int]:
    best = second = _INFINITE
    for k in range(count):
        value = entries[k] + prices[np.uint64(entries[k] & _COLUMN)]
        second = min(second, max(best, value))
        best = min(best, value)
    return best, second


@_inlined
def _scan(
    codes: NDArray, upcoming: NDArray, rough: NDArray, mask: int, lanes: NDArray, entries: NDArray, ticks: float
) -> tuple:
    """Refill a shortlist from the lower bounds; return its length, and the bound on the other columns."""
    third = cheapest(codes, upcoming, rough, mask, lanes)
    count = 0
    for k in range(2 * LANES):
        entries[np.uint64(count)] = (lanes[k] & mask) * LANES + k % LANES
        count += lanes[k] < third
    for k in range(count):
        entries[k] += np.int64(decode(codes[np.uint64(entries[k])]) * ticks) * _TICK
    bound = float(np.int32(third & ~mask).view(np.float32)) * (1 - 2.0**-22) - FLOOR  # less float32's rounding
    return count, int(min(max(bound * ticks, 0.0), 16 * _MAX_COST_TICKS)) * _TICK


@_inlined
def _scan_exactly(
    codes: NDArray, prices: NDArray, entries: NDArray, point: NDArray, b: NDArray, columns: NDArray, ticks: float,
    unit: float,
) -> tuple:  # fmt: skip
    """Refill a shortlist from exact costs, for when the lower bounds cannot tell the best columns apart."""
    count, worst, bound, work = 0, 0, _INFINITE, 4 * len(columns)
    for j in range(len(columns)):
        if np.int64(decode(codes[j]) * ticks) * _TICK + prices[j] >= bound:
            continue
        entry = _exact_entry(point, b[columns[j]], j, ticks / unit)
        work += len(point) + 16
        if entry + prices[j] >= bound:
            continue
        entries[worst] = entry
        count = worst = min(count + 1, _EXACT_SHORTLIST_SIZE)
        if count == _EXACT_SHORTLIST_SIZE:
            bound = -1
            for k in range(count):
                value = (entries[k] + prices[entries[k] & _COLUMN]) & -_TICK
                if value > bound:
                    worst, bound = k, value
    return count, bound, work


@njit(nogil=True, cache=True, fastmath={"nnan", "nsz"})
def opening_prices(codes: NDArray, outlays: NDArray, prices: NDArray) -> None:
    """Raise `prices` to the least at which no bidder could pay less than its expected outlay (the c-transform)."""
    for i in range(len(outlays)):
        outlay, row = outlays[i], codes[i]
        for j in range(len(prices)):
            offer = outlay - decode(row[j])
            prices[j] = offer if offer > prices[j] else prices[j]


@njit(nogil=True, cache=True, error_model="numpy")
def auction(
    codes: NDArray, a: NDArray, rows: NDArray, b: NDArray, columns: NDArray, unit: float, reach: float,
    opening: NDArray, step: float, outlays: NDArray,
) -> float:  # fmt: skip
    """The mean cost of the best assignment of a[rows] to b[columns], within TOLERANCE; or NaN, on giving up.

    `codes` (m, m padded to LANES) are lower bounds on the costs, and `reach` an upper bound on them all. Those, the
    `opening` prices (0 or more), the first ε (`step`) and the result are in multiples of `unit`. `outlays` receives
    each bidder's cost plus price. Repeats of a row, side by side, bid as one with one shortlist, and only the first
    gets an outlay. It gives up once it has worked for about as long as a network simplex would.
    """
    if reach > 1e30:  # prices must fit a float32
        return np.nan
    m = len(rows)
    ticks = _MAX_COST_TICKS / reach
    worth = 1 / (ticks * _TICK)
    prices = np.empty(m, np.int64)
    rough = np.empty(codes.shape[1], np.float32)
    lanes = np.empty(2 * LANES, np.int32)
    lists = np.empty((m, 2 * LANES + 8), np.int64)
    counts, bounds = np.empty(m, np.int64), np.empty(m, np.int64)
    owners, costs = np.empty(m, np.int64), np.empty(m, np.int64)
    for j in range(m):
        prices[j] = np.int64(min(opening[j] * ticks, _MAX_COST_TICKS)) * _TICK
        rough[j] = prices[j] * worth
        counts[j] = bounds[j] = 0
    for j in range(m, len(rough)):
        rough[j] = np.inf
    mask = 1
    while (mask + 1) * LANES < m:
        mask = 2 * mask + 1
    ring = (mask + 1) * LANES - 1
    ready, stale = np.empty(ring + 1, np.int32), np.empty(ring + 1, np.int32)  # two queues of bidders

    epsilon = int(min(max(step * ticks, 16.0), _MAX_COST_TICKS)) * _TICK
    budget = 800 * m * m + 10_000_000  # in steps of about one arithmetic operation
    patience = 16 * m
    exact = last = False
    while True:
        for j in range(m):
            owners[j], ready[j] = -1, ready[j - 1] if j and rows[j] == rows[j - 1] else j
        ready_head, ready_tail, stale_head, stale_tail, bids, planned = 0, m, 0, 0, 0, epsilon
        # Earlier rounds only shape the prices, and a stale shortlist is good enough for that.
        leeway = 0 if last else 4 * epsilon
        while ready_head < ready_tail or stale_head < stale_tail:
            # Bidders whose shortlists have run out wait their turn, so that each scan knows the next one's row.
            scanned = False
            if ready_head == ready_tail:
                i = stale[stale_head & ring]
                stale_head += 1
                if counts[i] == 0:
                    upcoming = stale[stale_head & ring] if stale_head < stale_tail else i
                    counts[i], bounds[i] = _scan(codes[i], codes[upcoming], rough, mask, lanes, lists[i], ticks)
                    scanned = True
                    budget -= m // 2
            else:
                i = ready[ready_head & ring]
                ready_head += 1
                if ready_head < ready_tail:
                    prefetch(lists[ready[ready_head & ring]])
            entries = lists[i]
            while True:
                best, second = _best_two(entries, counts[i], prices)
                j = best & _COLUMN
                budget -= 100
                outbid = best > bounds[i] + leeway + epsilon // 2
                if outbid and scanned:
                    counts[i], bounds[i], work = _scan_exactly(
                        codes[i], prices, entries, a[rows[i]], b, columns, ticks, unit
                    )
                    budget -= work
                elif exact and not outbid and not best & _EXACT:
                    k = 0
                    while entries[k] & _COLUMN != j:
                        k += 1
                    entries[k] = _exact_entry(a[rows[i]], b[columns[j]], j, ticks / unit)
                    budget -= a.shape[1]
                else:
                    break
            if outbid:
                stale[stale_tail & ring], counts[i] = i, 0
                stale_tail += 1
                continue
            costs[j] = (best & -_TICK) - prices[j]
            prices[j] = (min(second, bounds[i] + leeway) & -_TICK) - costs[j] + epsilon
            rough[j] = prices[j] * worth
            if budget < 0 or prices[j] > 8 * _MAX_COST_TICKS * _TICK:
                return np.nan
            ready[ready_tail & ring] = owners[j]
            ready_tail += owners[j] >= 0
            owners[j] = i
            bids += 1
            if bids == patience:  # a price war: the prices are further off than this ε can mend
                epsilon, bids = min(4 * epsilon, int(_MAX_COST_TICKS) * _TICK), 0

        mean = 0.0
        for j in range(m):
            mean += costs[j] / m
            outlays[owners[j]] = (costs[j] + prices[j]) * worth
        # The optimum is at least mean - ε. The tenth held back covers that, and the rounding to ticks.
        enough = int(0.9 * TOLERANCE * mean) & -_TICK
        if last and epsilon <= enough and enough >= 16 * _TICK:
            return mean * worth
        if exact and enough < 16 * _TICK:
            return np.nan
        if epsilon > planned:
            patience *= 2
        epsilon = max(epsilon // _EPSILON_DIVISOR & -_TICK, _TICK)
        last = exact and epsilon < 2 * enough
        if last:
            epsilon = (enough - enough // 32) & -_TICK  # the mean still falls a little
        exact = exact or epsilon < 1e-3 * mean or epsilon * worth < 2.0**-20 or epsilon == _TICK
