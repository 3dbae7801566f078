"""A plan's latency and estimate, from a pipeline that only keeps time."""

from functools import cached_property

from trigforge.hdl_gen.resources import Resources


class DryRun:
    def dry_run(self) -> tuple[int, Resources]:
        raise NotImplementedError

    @cached_property
    def _found(self) -> tuple[int, Resources]:
        return self.dry_run()

    @property
    def latency(self) -> int:
        return self._found[0]

    @property
    def resources(self) -> Resources:
        """An estimate."""
        return self._found[1]
