"""Works out from the sizes of an interaction network's MLPs what flows between them, and refuses what does not fit."""

from collections.abc import Mapping

from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.interaction import Scheme
from trigforge.tracking.interaction_linking import AGGREGATE, SCORES, Wiring

#: Each MLP's inputs and outputs.
Sizes = Mapping[str, tuple[int, int]]


def node_features(sizes: Sizes, *, both: bool) -> int:
    """Those of `x`."""
    if "node_encoder" in sizes:
        return sizes["node_encoder"][0]
    return sizes["node_model"][0] - (1 + both) * sizes["edge_model"][1]


def wire(scheme: Scheme, sizes: Sizes, edge_capacity: int) -> Wiring:
    x = node_features(sizes, both=scheme.both)
    if x < 1:
        raise RefusedError(
            f"The node_model takes {sizes['node_model'][0]} values, which leaves none for a node's state beside "
            f"{1 + scheme.both} x {sizes['edge_model'][1]} of aggregated messages. Check directions."
        )
    first_h = "the first node state" if scheme.node_encoder else "x"
    first_e = "the first edge state" if scheme.edge_encoder else "edge_attr"
    # Where the steps repeat, what they write is what they read.
    h, e = (first_h, first_e) if scheme.steps > 1 else ("the node state", "the edge state")
    reads = {
        "node_encoder": ("x",),
        "edge_encoder": ("x", "x") if scheme.edge_encoder == "ends" else ("edge_attr",),
        "edge_model": (first_h, first_h, first_e),
        "node_model": (first_h, *[AGGREGATE] * (1 + scheme.both)),
        "classifier": (h, h, e),
    }
    writes = {"node_encoder": first_h, "edge_encoder": first_e, "edge_model": e, "node_model": h, "classifier": SCORES}
    reads = {role: parts for role, parts in reads.items() if role in sizes}
    writes = {role: tensor for role, tensor in writes.items() if role in sizes}

    tensors = {"x": x, SCORES: 1, AGGREGATE: sizes["edge_model"][1]}
    if scheme.edge_encoder == "edge_attr":
        tensors["edge_attr"] = sizes["edge_encoder"][0]
    elif not scheme.edge_encoder:
        state = sizes["node_encoder"][1] if scheme.node_encoder else x
        tensors["edge_attr"] = max(sizes["edge_model"][0] - 2 * state, 0)
    for role, tensor in writes.items():
        if tensors.setdefault(tensor, sizes[role][1]) != sizes[role][1]:
            why = "one logit" if tensor == SCORES else f"{tensors[tensor]}, as {tensor} has, to feed the next step"
            raise RefusedError(f"The {role} gives {sizes[role][1]} values, and must give {why}.")
    for role, parts in reads.items():
        if (wanted := sum(tensors[part] for part in parts)) != sizes[role][0]:
            listed = ", ".join(f"{part} ({tensors[part]})" for part in parts)
            raise RefusedError(f"The {role} takes {sizes[role][0]} values, and is given {wanted}: {listed}.")
    return Wiring(reads, writes, tensors, e, scheme.aggregation, edge_capacity)
