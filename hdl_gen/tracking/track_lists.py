"""The stream on which a kernel puts out tracks."""

from amaranth.lib import data


def track_beat(node_bits: int, track_bits: int, status_bits: int) -> data.StructLayout:
    """One hit of one track, with `end` on the track's last hit.

    An event closes with a beat of its own, in which only `last` and `status` are not zero.
    """
    return data.StructLayout(
        {"node": node_bits, "track": track_bits, "end": 1, "used": 1, "status": status_bits, "last": 1}
    )
