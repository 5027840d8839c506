"""A history is a list of moves that a seed gives. Playing it ends with a comparison against the model."""

import datetime as dt
import traceback
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from tests.histories.judge import Judge
from tests.histories.moves import WEIGHTS, Moves

IN_PROCESS_MOVES = 10
SCHEDULER_MOVES = 6
_SHARE_MENDED = 0.85
_SHARES_OF_WORK = (0, 0.7, 0.9, 1, 1)


@dataclass
class Outcome:
    seed: int
    log: list = field(default_factory=list)
    differences: list = field(default_factory=list)
    moves: Counter = field(default_factory=Counter)
    checked: int = 0
    excused: int = 0

    def __str__(self):
        return "\n    ".join([f"Seed {self.seed}:", *self.log, "Then:", *(f"  {each}" for each in self.differences)])


def draw(seed, length):
    """Each move with a seed of its own. Some histories keep to a few kinds of move, which then meet more often."""
    random = Random(seed)
    weights = [weight * random.choice([0.1, 1, 1, 3]) for weight in WEIGHTS.values()]
    names = ["tick", "deliver", *random.choices(list(WEIGHTS), weights, k=length)]
    return [(name, random.getrandbits(32)) for name in names]


def play(seed, history, driver):
    outcome, judge = Outcome(seed), Judge(driver)
    moves = Moves(driver, judge, Random(seed))
    outcome.log = moves.log
    moves.log.append(f"the source holds {judge.model.source}")
    try:
        with driver:
            for name, move_seed in history:
                moves.random = Random(move_seed)
                share = moves.random.choice(_SHARES_OF_WORK)
                if getattr(moves, name)():
                    outcome.moves[name] += 1
                    moves.work(share)
            moves.random = Random(seed)
            _finish(moves, outcome, mends=moves.random.random() < _SHARE_MENDED)
    except Exception:
        outcome.differences.append(traceback.format_exc())
    if dt.datetime.now(dt.UTC).date().isoformat() != driver.today:
        return Outcome(seed)  # Midnight came, so the model's "today" was wrong for part of it.
    return outcome


def shrink(seed, history, play_again):
    """The outcome of a history that still fails, and from which no one move can be left out."""
    outcome, position = play_again(seed, history), len(history)
    while (position := position - 1) >= 0:
        shorter = history[:position] + history[position + 1 :]
        if (tried := play_again(seed, shorter)).differences:
            history, outcome, position = shorter, tried, len(shorter)
    return outcome


def _finish(moves, outcome, mends):
    def settle_and_compare():
        moves.driver.settle(moves.random, lambda: not moves.judge.compare()[0])
        outcome.differences, outcome.checked, outcome.excused = moves.judge.compare()

    moves.stop_interfering()
    settle_and_compare()
    if mends and not outcome.differences and moves.mend():
        settle_and_compare()
        outcome.differences += [f"{run.label} is still red after a clear" for run, _ in moves.judge.red()]
