"""Classes of games in which learning behaves in known ways. Potentials are in `qj.equilibria`."""

from ._classes.kinds import (
    Alignment,
    Decomposition,
    alignment,
    decompose,
    is_adversarial_team_game,
    is_constant_sum,
    is_strategically_zero_sum,
    is_team_game,
    is_two_team_game,
    is_zero_sum,
    rank,
    teams,
)

__all__ = [
    "Alignment",
    "Decomposition",
    "alignment",
    "decompose",
    "is_adversarial_team_game",
    "is_constant_sum",
    "is_strategically_zero_sum",
    "is_team_game",
    "is_two_team_game",
    "is_zero_sum",
    "rank",
    "teams",
]
