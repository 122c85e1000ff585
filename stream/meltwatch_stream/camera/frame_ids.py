"""Lost frames, told from the gaps in a camera's frame ids."""

FASTEST_FPS = 100_000
UNTIMED_GAP = 1024
"""The longest gap believed when time gives no evidence."""


def ids_can_tell(before: int | None, after: int | None, periods: int) -> bool:
    """Not if there are none, or if 16-bit ones have had time to go all the way round."""
    if before is None or after is None or before == after:
        return False
    return periods < 2**16 or max(before, after) >= 2**16


def missing_between(before: int, after: int, elapsed_s: float, fps: float | None) -> int:
    """How many frames the camera took between these two ids. A restart of the ids counts as 0.

    Only time tells a wrap-around from a restart: a gap is believed if the camera could have taken
    that many frames in `elapsed_s`.
    """
    if after > before:
        # A stated frame rate may be wrong, and must not hide real losses.
        gap = after - before - 1
        return gap if gap <= UNTIMED_GAP + elapsed_s * FASTEST_FPS else 0
    if after == before:
        return 0
    ids = next(2**bits for bits in (16, 32, 64) if before < 2**bits)
    gap = ids - before - 1 + after
    if ids == 2**16 and after:
        gap -= 1  # GigE Vision's 16-bit ids skip 0.
    return gap if gap <= (1.5 * elapsed_s * fps + 2 if fps else UNTIMED_GAP) else 0
