"""Our figures beside the peers' and the published ones."""

#: The modules that each write a section of docs/performance.md.
ORDER = (
    "waiting",
    "suite",
    "designs",
    "engine",
    "networks",
    "unrolled",
    "convolutions",
    "embedding",
    "radius",
    "components",
    "interaction",
    "module_map",
    "walkthrough",
    "tracking",
    "hit_search",
    "calorimeter",
    "muon",
    "shell",
    "fuzzing",
    "mutation",
)
