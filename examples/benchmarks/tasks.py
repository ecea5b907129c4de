"""Well-known tasks as logs with one row for each possible outcome of a move."""

import gymnasium
import polars as pl

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def make(name, **options):
    """The newest version of one of Gymnasium's environments."""
    return gymnasium.make(
        max(known for known in gymnasium.registry if known.startswith(f"{name}-")), **options
    )


def outcomes(env, is_legal):
    rows = [
        (state, action, float(reward), following, over)
        for state, actions in env.unwrapped.P.items()
        for action, results in actions.items()
        if is_legal(state, action)
        for _, following, reward, over in results
    ]
    return pl.DataFrame(rows, ["state", "action", "reward", "next_state", "terminated"], orient="row")


def frozen_lake(size=4):
    env = make("FrozenLake", map_name=f"{size}x{size}")
    squares = env.unwrapped.desc.ravel()
    return outcomes(env, lambda state, action: squares[state] not in b"HG")


def taxi():
    env = make("Taxi")
    return outcomes(env, lambda state, action: env.unwrapped.action_mask(state)[action])


def cliff_walking():
    return outcomes(make("CliffWalking"), lambda state, action: state < 37)


def tic_tac_toe():
    """The reward is the first player's."""
    rows, boards, seen = [], ["." * 9], set()
    for board in boards:
        player = 1 - board.count(".") % 2
        mark = "xo"[player]
        for square in (square for square in range(9) if board[square] == "."):
            after = board[:square] + mark + board[square + 1 :]
            won = any(all(after[place] == mark for place in line) for line in LINES)
            over = won or "." not in after
            rows.append((board, player, square, (1, -1)[player] if won else 0, after, over))
            if not over and after not in seen:
                seen.add(after)
                boards.append(after)
    return pl.DataFrame(
        rows, ["state", "player", "action", "reward", "next_state", "terminated"], orient="row"
    )


def lowest_actions(log):
    """A target table."""
    return log.group_by("state", maintain_order=True).agg(pl.min("action"))
