"""A DAG executor in the manner of Apache Tez. It knows nothing of crawling."""

from cobnut.extension_points import DAG, Edge, Lifetime, Movement, Part, Scheduling, Task, Vertex

from .engine import Engine, load_engine
from .executor import Executor
from .run import Attempt, Run

__all__ = [
    "DAG",
    "Attempt",
    "Edge",
    "Engine",
    "Executor",
    "Lifetime",
    "Movement",
    "Part",
    "Run",
    "Scheduling",
    "Task",
    "Vertex",
    "load_engine",
]
