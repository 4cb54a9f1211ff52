"""How another site's images differ from the training images, as it is stored."""

from pba.core.records import Record
from pba.evolution.history import StoredPolicy
from pba.policy.policy import Policy

_MOST = 0.5  # of the difference
_LARGE_REST = 1.5


class Diagnosis(Record):
    """`match` changes training images so that they look like the site's.

    It accounts for the share `explained` of the difference. `rest` is what it leaves, in
    deviations between images.
    """

    images: int  # of the site, that were measured
    size: tuple[int, int]  # at which
    differs: bool
    looks: list[str] = []  # such as "blurrier"
    colours_differ: bool = False
    match: StoredPolicy = Policy()
    explained: float = 0
    rest: float = 0

    @property
    def explains_most(self) -> bool:
        return self.explained >= _MOST

    @property
    def leaves_much(self) -> bool:
        return self.differs and (not self.explains_most or self.rest > _LARGE_REST)

    @property
    def levels(self) -> dict[str, float]:
        """Of the knobs that the match is made of."""
        return {name: level for name, level in self.match.knobs().items() if name != "reflect"}
