import pytest

from cobnut.core.dag import DAG, Edge, Executor, Lifetime, Movement, Scheduling, Vertex
from cobnut.extension_points import ConfigError, DagError

A, B, C = (Vertex(name, print) for name in "abc")
SCATTER = Edge("a", "b", Movement.SCATTER_GATHER, "key")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "has no vertices"),
        ([A, Vertex("a", print)], "two vertices are named a"),
        ([A, Edge("a", "z")], "names no vertex: z"),
        ([A, B, Edge("a", "b"), Edge("b", "a")], "has a cycle: a -> b -> a"),
        ([A, B, Edge("a", "b"), Edge("a", "b")], "carries channel a twice"),
        ([A, B, Edge("a", "b", Movement.SCATTER_GATHER)], "needs a key"),
        ([A, B, Edge("a", "b", key="key")], "is not scatter-gather"),
        ([A, B, Edge("a", "b", Movement.BROADCAST, scheduling=Scheduling.PIPELINED)], "must be one-to-one"),
        ([A, B, Edge("a", "b", lifetime=Lifetime.PERSISTED)], "needs an output folder"),
        ([A, Vertex("b", print, 2), Edge("a", "b")], "disagree"),
        ([Vertex("a", print, 0)], "at least 1"),
        ([Vertex("a", print, task_bytes=1)], "no scatter-gather or pipelined input"),
        ([A, Vertex("b", print, splits=[1], task_bytes=1), SCATTER], "can have no splits"),
        ([A, B, C, SCATTER, Edge("b", "c")], "not known beforehand"),
    ],
)
def test_a_malformed_dag_is_refused(members, message):
    with pytest.raises(DagError, match=message):
        DAG("test").add(*members).verify()


def test_an_unknown_engine_is_named_with_those_there_are():
    with pytest.raises(ConfigError, match="no engine named 'yarn'; there are inline, local, ray"):
        Executor("yarn")
