"""Replays a run's measured tasks on more cores than the machine has.

The threads follow the runtime's rules (src/runtime/threads/taker.h), and pay the costs below for
each thing that they share. A task takes as long as it did alone, so the simulation knows nothing of
memory's bandwidth, of data that moves between caches, or of a clock that slows under load.
"""

import heapq
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

# In seconds. A cache line takes about this long to pass between two cores of a large processor.
LINE = 0.1e-6
# Taking a piece from a share.
PIECE = LINE / 2
# From a launch's last task until the others have seen it end, and have read the next launch.
HANDOFF = 6 * LINE
# For each seat of a team to be filled, in a tree of this many branches.
RECRUIT, FAN_OUT = 10 * LINE, 4
# A thread that has waited this long looks at every share.
PATIENCE = 10e-6


# When a thread is next free, its seat, the launch and share that it is at, and since when it waits.
Thread = tuple[float, int, tuple[int, int] | None, float]


class Launch(NamedTuple):
    """As explain/task_times.h describes it."""

    number: int
    after: list[int]
    first_free: int
    shares: int
    seconds: list[float]


class Progress:
    """The pieces of one launch that are still to take."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.times = [0.0, *accumulate(launch.seconds)]
        pieces = len(launch.seconds)
        count = max(min(launch.shares, pieces), 1)
        self.shares = [[pieces * i // count, pieces * (i + 1) // count] for i in range(count)]
        self.untaken = pieces
        # When the last piece that was taken will have been reported.
        self.end = 0.0

    def take(self, share: int, now: float) -> float | None:
        """When the next piece of `share` ends, if it has one."""
        begin, end = self.shares[share]
        if begin == end:
            return None
        count = max((end - begin) // 2, 1) if len(self.shares) > 1 else end - begin
        self.shares[share][0] += count
        self.untaken -= count
        now += self.times[begin + count] - self.times[begin]
        if self.launch.shares == 0:
            self.end = now
            return now
        # The threads that finish together report one after another.
        report = HANDOFF + LINE * len(self.shares) / FAN_OUT
        self.end = max(self.end, now + PIECE + report)
        return now + PIECE


class Simulation:
    def __init__(self, launches: Sequence[Launch], cores: int) -> None:
        self.all = [Progress(launch) for launch in launches]
        self.cores = cores
        # Every launch before this one has no piece left.
        self.oldest = 0
        # For each launch up to `oldest`, when all before it have ended.
        self.ends = [0.0]
        self.ready = self.find_ready()

    def find_ready(self) -> list[tuple[float, int]]:
        """When each launch whose dependences have been taken whole can start, in order."""
        while self.oldest < len(self.all) and self.all[self.oldest].untaken == 0:
            self.ends.append(max(self.ends[-1], self.all[self.oldest].end))
            self.oldest += 1
        found = []
        for position in range(self.oldest, len(self.all)):
            launch = self.all[position].launch
            if launch.first_free > self.oldest:
                break
            earlier = [self.all[i] for i in reversed(launch.after)]
            if self.all[position].untaken and not any(each.untaken for each in earlier):
                start = max([self.ends[launch.first_free], *(each.end for each in earlier)])
                found.append((start, position))
        return found

    def find_share(self, seat: int, now: float, is_thorough: bool) -> tuple[int, int] | float:
        """A launch and a share with a piece left, or else when to look again."""
        again = now + PATIENCE
        for start, position in self.ready:
            progress = self.all[position]
            shares = progress.shares
            is_for_others = seat >= len(shares) and self.ends[min(position, self.oldest)] <= now
            is_tiny = progress.launch.shares == 0
            if start > now:
                again = min(again, start)
            elif not (seat and is_tiny) and (is_thorough or not is_for_others):
                for step in range(len(shares) if is_thorough else 1):
                    share = (seat + step) % len(shares)
                    if shares[share][0] < shares[share][1]:
                        return position, share
        return again

    def run(self) -> float:
        threads: list[Thread] = []
        for seat in range(self.cores):
            start = threads[(seat - 1) // FAN_OUT][0] + RECRUIT if seat else 0.0
            threads.append((start, seat, None, start))
        while self.oldest < len(self.all):
            now, seat, place, idle_since = heapq.heappop(threads)
            if place is None:
                found = self.find_share(seat, now, now - idle_since >= PATIENCE * 0.99)
                if isinstance(found, float):
                    heapq.heappush(threads, (found, seat, None, idle_since))
                    continue
                place = found
            progress, share = self.all[place[0]], place[1]
            end = progress.take(share, now)
            if end is None:
                share = (share + 1) % len(progress.shares)
                end = progress.take(share, now + LINE)
            if end is None:
                heapq.heappush(threads, (now, seat, None, now))
                continue
            if progress.untaken == 0:
                self.ready = self.find_ready()
                threads = wake(threads, progress.end)
            heapq.heappush(threads, (end, seat, (place[0], share), end))
        return self.ends[-1]


def wake(threads: list[Thread], time: float) -> list[Thread]:
    """Has each waiting thread look again at `time`, if it would not sooner."""
    return sorted(
        (min(free, time) if place is None else free, seat, place, since)
        for free, seat, place, since in threads
    )


def simulate(launches: Sequence[Launch], cores: int) -> float:
    """The seconds from the first launch's start to the last one's end."""
    return Simulation(launches, cores).run()
