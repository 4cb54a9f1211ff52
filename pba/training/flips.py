"""Draws that flip every image, where a policy would flip half of them."""

from dataclasses import dataclass

from pba.augment.engine.plan import Column, blank_plan
from pba.augment.engine.stream import Plan, Window
from pba.evolution.learner import Flip

_COLUMNS = {
    Flip.MIRROR: (Column.MIRROR,),
    Flip.UPSIDE_DOWN: (Column.FLIP,),
    Flip.BACK_TO_FRONT: (Column.DEPTH_FLIP,),
    Flip.QUARTER_TURN: (Column.FLIP, Column.TRANSPOSE),
}


@dataclass
class FlippedDraws:
    flip: Flip
    position: int = 0  # as in a PlanStream, though every row is the same

    def take(self, count: int) -> Window:
        rows = blank_plan(count)
        rows[:, _COLUMNS[self.flip]] = 1
        return Window(Plan(rows))
