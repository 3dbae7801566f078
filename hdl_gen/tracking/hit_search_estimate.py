"""An estimate of the hit search's resources, from its plan alone."""

from trigforge.hdl_gen.resources import Resources, delay_line, fifo, mux
from trigforge.hdl_gen.tracking.bucket_directory import QUERIES_IN_FLIGHT
from trigforge.hdl_gen.tracking.estimates import sorter_resources
from trigforge.hdl_gen.tracking.hit_search_plan import HitSearchPlan
from trigforge.hdl_gen.tracking.hit_search_windows import PIECE, READS_IN_FLIGHT, WINDOWS_IN_FLIGHT, read_layout
from trigforge.hdl_gen.tracking.track_networks import RECENT


def hit_search_resources(plan: HitSearchPlan) -> Resources:
    road, findings, match, read = plan.road.size, plan.findings.size, plan.match.size, read_layout(plan).size
    skid = Resources(lut=1, ff=2)
    ports = skid * (plan.seed.size + plan.candidate.size)
    queues = fifo(RECENT.size, plan.queue) + fifo(road, plan.queue)
    brancher = queues + skid * (RECENT.size + 2 * (road + findings)) + Resources(lut=1, ff=1) * (road + match)
    asker = skid * 3 * PIECE.size + fifo(PIECE.size, QUERIES_IN_FLIGHT)
    lane = Resources(lut=110, ff=90) + delay_line(match, 3)
    comparer = skid * 2 * (PIECE.size + plan.sorter.span.size) + lane * plan.lanes + fifo(read, READS_IN_FLIGHT)
    ranker = Resources(ff=read + findings) + mux(match, plan.lanes) + fifo(findings, WINDOWS_IN_FLIGHT)
    return plan.path_finder.resources + sorter_resources(plan.sorter) + ports + brancher + asker + comparer + ranker
