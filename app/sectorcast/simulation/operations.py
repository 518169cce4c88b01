"""The main simulation loop. At each step, airlines revise EOBTs, slots are reallocated, and flights depart."""

from typing import NamedTuple

import numpy as np

from sectorcast.simulation.disruptions import Disruptions
from sectorcast.simulation.flight_simulation import FlightSimulation, simulate_tracks
from sectorcast.simulation.runways import Runways
from sectorcast.simulation.scenario import STEP_S, Scenario
from sectorcast.simulation.slot_allocator import SlotAllocator
from sectorcast.simulation.timetable import TAXI_IN_S, Legs
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.units import HOUR_S, MINUTE_S

# The first slot is issued at most this long before the EOBT.
SLOT_ISSUE_LEAD_S = 2 * HOUR_S
# A slot is frozen this long before pushback.
SLOT_FREEZE_LEAD_S = 15 * MINUTE_S
MIN_SLOT_REVISION_S = 3 * MINUTE_S
# A flight that is ready more than this after its slot's pushback time misses the slot.
SLOT_TOLERANCE_S = 8 * MINUTE_S
MIN_FILED_DELAY_S = 15 * MINUTE_S
# Slot allocation covers the flights scheduled within this window around the current time.
ALLOCATION_LOOKBACK_S = 10 * HOUR_S
ALLOCATION_LOOKAHEAD_S = 5 * HOUR_S


class RevisionBatch(NamedTuple):
    """The revisions sent at `known_s`. For each leg in `rows`, `time_s` is the new EOBT or CTOT."""

    known_s: float
    rows: Ints
    time_s: Floats
    delay_s: Floats


class Operations:
    """The state of all legs. Each array has one element per leg, and times are NaN until they are set."""

    def __init__(
        self,
        scenario: Scenario,
        legs: Legs,
        flight_time_s: Floats,
        disruptions: Disruptions,
        slot_allocator: SlotAllocator,
        runways: Runways,
        flight_simulation: FlightSimulation,
    ) -> None:
        self._legs = legs
        self._flight_time_s = flight_time_s
        self._disruptions = disruptions
        self._slot_allocator = slot_allocator
        self._runways = runways
        self._flight_simulation = flight_simulation
        leg_count = len(flight_time_s)
        self._seeds = scenario.create_event_rng("flying").integers(2**31, size=leg_count)
        self._eobt_s = legs.sobt_s.copy()
        self._ctot_s = np.full(leg_count, np.nan)
        self._is_regulated = np.zeros(leg_count, bool)
        self.aobt_s, self.atot_s, self.aldt_s = np.full((3, leg_count), np.nan)
        self.atfm_delay_s = np.zeros(leg_count)
        self.eobt_revisions: list[RevisionBatch] = []
        self.slot_revisions: list[RevisionBatch] = []
        self.track_points: list[Floats] = []

    def run(self, now_s: float) -> None:
        """Advance from `now_s` until every leg that is not cancelled has departed."""
        is_flown = np.isinf(self._disruptions.cancelled_s)
        while (is_pending := is_flown & np.isnan(self.aobt_s)).any():
            window_s = [now_s - ALLOCATION_LOOKBACK_S, now_s + ALLOCATION_LOOKAHEAD_S]
            start, stop = np.searchsorted(self._legs.sobt_s, window_s)
            window_rows = np.arange(min(start, np.argmax(is_pending)), stop)
            if len(window_rows):
                pending_rows = window_rows[is_pending[window_rows] & (self._disruptions.filed_s[window_rows] < now_s)]
                ready_s = self._compute_ready_s(pending_rows)
                refiled_rows = self._revise_eobts(now_s, pending_rows, ready_s)
                self._revise_slots(now_s, window_rows, refiled_rows)
                self._depart_flights(now_s, pending_rows, ready_s)
            now_s += STEP_S

    def _estimate_takeoff_s(self, rows: Ints, now_s: float) -> Floats:
        planned_s = np.fmax(self._eobt_s[rows], self.aobt_s[rows]) + self._legs.taxi_s[rows]
        return np.where(self.atot_s[rows] < now_s, self.atot_s[rows], np.fmax(planned_s, self._ctot_s[rows]))

    def _compute_ready_s(self, rows: Ints) -> Floats:
        """Return the true time at which each leg can push back, or infinity if its inbound leg has not departed."""
        disruptions = self._disruptions
        previous_leg = disruptions.previous_leg[rows]
        inbound_landing_s = np.nan_to_num(self.aldt_s[previous_leg], nan=np.inf)
        turnaround_end_s = inbound_landing_s + TAXI_IN_S + disruptions.turnaround_s[rows]
        delayed_sobt_s = self._legs.sobt_s[rows] + disruptions.primary_delay_s[rows]
        earliest_s = np.maximum(delayed_sobt_s, self._eobt_s[rows] - 7 * MINUTE_S)
        return np.where(previous_leg >= 0, np.maximum(earliest_s, turnaround_end_s), earliest_s)

    def _estimate_ready_s(self, rows: Ints, now_s: float) -> Floats:
        """Return the airline's estimate of `_compute_ready_s`, from what it knows at `now_s`."""
        legs, disruptions = self._legs, self._disruptions
        previous_leg = disruptions.previous_leg[rows]
        estimated_landing_s = self._estimate_takeoff_s(previous_leg, now_s) + self._flight_time_s[previous_leg]
        has_landed = self.aldt_s[previous_leg] < now_s
        landing_s = np.where(has_landed, self.aldt_s[previous_leg], np.maximum(estimated_landing_s, now_s))
        turnaround_end_s = np.where(previous_leg >= 0, landing_s + TAXI_IN_S + legs.turnaround_s[rows], -np.inf)
        known_delay_s = np.where(disruptions.delay_known_s[rows] < now_s, disruptions.estimated_delay_s[rows], 0.0)
        return np.maximum(legs.sobt_s[rows] + known_delay_s, turnaround_end_s)

    def _revise_eobts(self, now_s: float, rows: Ints, ready_s: Floats) -> Ints:
        """File the delays that airlines expect, and return the revised rows."""
        eobt_s = self._eobt_s[rows]
        estimate_s = self._estimate_ready_s(rows, now_s)
        expects_delay = (estimate_s > eobt_s + MIN_FILED_DELAY_S) & (now_s < eobt_s)
        files_delay = self._disruptions.files_delays[rows] & expects_delay

        # A flight that is about to miss its slot must request another, even if its EOBT has passed.
        pushback_s = self._ctot_s[rows] - self._legs.taxi_s[rows]
        is_slot_due = self._is_regulated[rows] & (pushback_s < now_s + STEP_S)
        misses_slot = is_slot_due & (ready_s > pushback_s + SLOT_TOLERANCE_S)
        short_term_estimate_s = np.maximum(estimate_s, np.minimum(ready_s, now_s + 2 * STEP_S))
        estimate_s = np.where(misses_slot, np.maximum(short_term_estimate_s, np.maximum(eobt_s, now_s) + 1), estimate_s)

        is_revised = files_delay | misses_slot
        revised_rows = rows[is_revised]
        new_eobt_s = np.ceil(estimate_s[is_revised] / 300) * 300
        self._eobt_s[revised_rows] = new_eobt_s
        self.eobt_revisions.append(RevisionBatch(now_s, revised_rows, new_eobt_s, np.zeros(len(revised_rows))))
        return revised_rows

    def _revise_slots(self, now_s: float, rows: Ints, refiled_rows: Ints) -> None:
        """Reallocate the slots of the consecutive `rows`, and record first slots and significant changes."""
        taxi_s = self._legs.taxi_s[rows]
        old_ctot_s = self._ctot_s[rows]
        was_regulated = self._is_regulated[rows]
        etot_s = self._eobt_s[rows] + taxi_s
        is_refiled = np.isin(rows, refiled_rows)
        freeze_horizon_s = now_s + SLOT_FREEZE_LEAD_S + taxi_s
        is_fixed = ~np.isnan(self.aobt_s[rows]) | (was_regulated & (old_ctot_s < freeze_horizon_s) & ~is_refiled)
        has_plan = (self._disruptions.filed_s[rows] < now_s) & (now_s <= self._disruptions.cancelled_s[rows])
        takeoff_s = np.where(has_plan, np.where(is_fixed, self._estimate_takeoff_s(rows, now_s), etot_s), np.nan)
        allocation = self._slot_allocator.allocate(now_s, int(rows[0]), takeoff_s, is_fixed)

        is_regulated = allocation.regulation >= 0
        new_ctot_s = etot_s + allocation.delay_s
        is_improvement = (new_ctot_s < old_ctot_s) & ~is_refiled
        # An issued slot improves only when its regulation is lifted.
        new_ctot_s = np.where(is_improvement & is_regulated, old_ctot_s, new_ctot_s)
        has_moved = np.abs(new_ctot_s - old_ctot_s) >= MIN_SLOT_REVISION_S
        needs_revision = has_moved | is_refiled | (is_regulated != was_regulated)
        is_issue_time = self._eobt_s[rows] <= now_s + SLOT_ISSUE_LEAD_S
        needs_first_slot = is_regulated & is_issue_time & (new_ctot_s >= now_s + taxi_s)
        is_sent = has_plan & ~is_fixed & np.where(np.isnan(old_ctot_s), needs_first_slot, needs_revision)

        sent_rows = rows[is_sent]
        delay_s = np.round((new_ctot_s - etot_s)[is_sent] / MINUTE_S) * MINUTE_S
        self._ctot_s[sent_rows] = new_ctot_s[is_sent]
        self._is_regulated[sent_rows] = is_regulated[is_sent]
        self.atfm_delay_s[sent_rows] = delay_s
        self.slot_revisions.append(RevisionBatch(now_s, sent_rows, etot_s[is_sent] + delay_s, delay_s))

    def _depart_flights(self, now_s: float, rows: Ints, ready_s: Floats) -> None:
        """Simulate the whole flight of each leg that pushes back during this step."""
        legs = self._legs
        pushback_s = self._ctot_s[rows] - legs.taxi_s[rows] + self._disruptions.pushback_offset_s[rows]
        aobt_s = np.round(np.where(self._is_regulated[rows], np.maximum(ready_s, pushback_s), ready_s))
        # A flight that was held past its off-block time needs up to ten minutes to push back.
        aobt_s = np.where(aobt_s > now_s, aobt_s, now_s + 1 + self._seeds[rows] % (10 * MINUTE_S))
        is_departing = (aobt_s <= now_s + STEP_S) & ~self._runways.sample_ramp_closures(legs.adep[rows], now_s)
        rows = rows[is_departing]
        aobt_s = aobt_s[is_departing]
        is_regulated = self._is_regulated[rows]
        atot_s = aobt_s + self._runways.sample_taxi_times_s(legs.adep[rows], legs.taxi_s[rows], is_regulated, now_s)
        atot_s = np.where(is_regulated, np.maximum(atot_s, np.round(self._ctot_s[rows]) - 270), atot_s)
        holding_s = self._runways.sample_holding_times_s(legs.ades[rows], atot_s + self._flight_time_s[rows])
        points, aldt_s = simulate_tracks(self._flight_simulation, rows, atot_s, holding_s, self._seeds[rows])
        self.aobt_s[rows] = aobt_s
        self.atot_s[rows] = atot_s
        self.aldt_s[rows] = aldt_s
        self.track_points.append(points)
