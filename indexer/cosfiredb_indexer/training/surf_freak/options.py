"""The choices that the SURF-FREAK paper varies."""

from dataclasses import dataclass

from cosfiredb_indexer.arguments import OptionError, Range

VARIANTS = ("words-fusion", "feature-fusion", "weighted-fusion", "surf", "freak")
PAPER_WORDS = (20, 50, 100, 200, 400, 600, 800, 1000, 1200)
PAPER_PERCENTS = (10, 25, 50, 75, 100)
PAPER_SURF_WEIGHT = 0.4
MAX_WORDS = 4096


@dataclass(frozen=True, kw_only=True)
class SurfFreakOptions:
    """How pictures become histograms.

    Attributes
    ----------
    variant
        ``words-fusion`` has a dictionary for each descriptor and joins the histograms.
        ``feature-fusion`` joins the descriptors of each keypoint and has one dictionary, and
        ``weighted-fusion`` weighs them first. ``surf`` and ``freak`` use one descriptor alone.
    words
        The size of each dictionary.
    feature_percent
        The share of each picture's features that is used.
    surf_weight
        SURF's weight in ``weighted-fusion``. None is the paper's best.
    upright
        Whether ``words-fusion`` has a third dictionary, of FREAK patterns that are not turned to
        the local gradient. The paper has none.
    """

    variant: str = VARIANTS[0]
    words: int = 800
    feature_percent: float = 100.0
    surf_weight: float | None = None
    upright: bool = True

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise OptionError(f"There is no variant {self.variant!r}. Use {', '.join(VARIANTS)}.")
        Range(2, MAX_WORDS).check("words", self.words)
        Range(1.0, 100).check("feature_percent", self.feature_percent)
        if self.surf_weight is not None:
            if self.variant != "weighted-fusion":
                raise OptionError("A SURF weight needs the variant weighted-fusion.")
            Range(0.0, 1).check("surf_weight", self.surf_weight)

    @property
    def paired_weight(self) -> float:
        """SURF's weight where the two descriptors of a keypoint are joined."""
        if self.variant != "weighted-fusion":
            return 0.5
        return PAPER_SURF_WEIGHT if self.surf_weight is None else float(self.surf_weight)
