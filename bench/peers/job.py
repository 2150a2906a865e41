"""What the harness asks of a peer, and what a peer answers."""

import datetime
import decimal
import functools
import operator
import time
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar

import pyarrow as pa

T = TypeVar("T")

Value = int | datetime.date | decimal.Decimal

_COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
}


class Condition(TypedDict):
    """A comparison of a column with a constant."""

    column: str
    op: str
    type: str
    value: int


def constant(c: Condition) -> Value:
    """Give a condition's constant its type."""
    if c["type"] == "date":
        return datetime.date(1970, 1, 1) + datetime.timedelta(days=c["value"])
    if c["type"] == "decimal":
        return decimal.Decimal(c["value"]).scaleb(-2)
    return c["value"]


@dataclass(frozen=True)
class Job:
    """The fields of the harness's Job that peers use."""

    input: str = ""
    repeat: int = 0
    codec: str = ""
    columns: list[str] | None = None
    partition_by: list[str] | None = None
    where: list[Condition] = field(default_factory=list)
    predicate: str | None = None
    set: dict[str, str] | None = None
    key: list[str] = field(default_factory=list)
    orders: list[int] = field(default_factory=list)
    from_version: int = 0
    z_order_by: list[str] | None = None
    file_size: int | None = None

    def load(self) -> pa.Table:
        """Read the input into memory."""
        return pa.ipc.open_file(pa.OSFile(self.input)).read_all()

    def replay(self) -> pa.RecordBatchReader:
        """Stream the input from its file, `repeat` times over."""
        file = pa.ipc.open_file(pa.OSFile(self.input))
        batches = (
            file.get_batch(i) for _ in range(self.repeat) for i in range(file.num_record_batches)
        )
        return pa.RecordBatchReader.from_batches(file.schema, batches)

    def filter(self, column: Callable[[str], T], literal: Callable[[str, Value], T]) -> T | None:
        """Build the predicate from a library's own expressions, which it pushes down best."""
        terms = [
            _COMPARE[c["op"]](column(c["column"]), literal(c["column"], constant(c)))
            for c in self.where
        ]
        return functools.reduce(operator.and_, terms) if terms else None

    def select(self, source: str) -> str:
        """Spell the scan in SQL."""
        where = f" WHERE {self.predicate}" if self.predicate else ""
        return f"SELECT {', '.join(self.columns or ['*'])} FROM {source}{where}"


# A sink takes each batch of a result and says nothing back.
Sink = Callable[[Any], None]

# A method is one way to do a job on the table at a path. It hands its rows, if
# it has any, to the sink, and returns the seconds that each operation took.
Method = Callable[[str, Sink], list[float]]

# An op does a job's untimed set-up, and names the methods that can do the job.
Op = Callable[[Job], dict[str, Method]]


def clock(action: Callable[[], object]) -> float:
    """Time an action, leaving out the freeing of what it returns."""
    start = time.perf_counter()
    result = action()
    seconds = time.perf_counter() - start
    del result
    return seconds


def writing(write: Callable[[str], object]) -> Method:
    """Make a method of a function that changes a table."""
    return lambda table, _: [clock(lambda: write(table))]


def collecting(read: Callable[[str], Sized]) -> Method:
    """Make a method of a function that returns all its rows at once."""

    def run(table: str, sink: Sink) -> Sized:
        rows = read(table)
        sink(rows)
        return rows

    return lambda table, sink: [clock(lambda: run(table, sink))]


def streaming(read: Callable[[str], Iterable[object]]) -> Method:
    """Make a method of a function that yields batches, each dropped in turn."""

    def run(table: str, sink: Sink) -> None:
        for batch in read(table):
            sink(batch)

    return lambda table, sink: [clock(lambda: run(table, sink))]
