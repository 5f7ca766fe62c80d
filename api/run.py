"""A finished search, with all that can be done with it."""

from pathlib import Path
from typing import Any

from eqsmith.equations import tree as t
from eqsmith.options import Options
from eqsmith.reading.problems import extended
from eqsmith.results import Results
from eqsmith.saving.storage import save_run


class Run(Results):
    def extend(
        self, data: Any, *, sigma: Any = None, progress: bool | str | None = None, **changes: Any
    ) -> "Run":
        """Search again on these rows and the new ones, starting from this run's equations."""
        from eqsmith.session import Session

        options, both = (
            Options.from_json(self.options, changes),
            extended(self.problem, data, sigma),
        )
        options.earlier = [t.to_json(e.node) for e in (self.best, *self.rivals, self.simpler) if e]
        with Session(Run, both, options, progress=progress) as session:
            return session.run()

    def plot(self, kind: str = "fit", id: int | None = None) -> Any:
        """A Matplotlib figure: "fit", "parity", "residuals", "front" or "convergence"."""
        from eqsmith.showing import plots

        return plots.draw(self, kind, self.best if id is None else self.equation(id))

    def report(self, path: Any) -> Path:
        """Write one self-contained HTML page."""
        from eqsmith.showing import report

        return report.write(self, Path(path).expanduser())

    def save(self, path: Any) -> None:
        """Write everything to a new folder, for `eqsmith.load`."""
        save_run(self, Path(path).expanduser())

    def __repr__(self) -> str:
        from eqsmith.showing import summary

        return summary.text(self)

    def _repr_html_(self) -> str:
        from eqsmith.showing import report

        return report.summary(self)
