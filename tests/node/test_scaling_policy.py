"""The policy that sizes a cluster, as a pure function."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from benchmarks import scaling
from daskup.node.scaling.policy import Candidate, Demand, Tasks, Verdict, first_to_retire, next_size
from daskup.node.spec import Limits

LIMITS = Limits(2, 900, None, None, 18, fixed_workers=2, node_workers=2, boot_seconds=100, shrink_seconds=60)
BURST = Demand(tasks=[Tasks(1000, 10)])
demands = st.builds(
    Demand,
    nodes=st.integers(0, 8),
    tasks=st.lists(st.builds(Tasks, st.floats(0.1, 1e4), st.floats(0, 1e5)), max_size=3),
    data=st.floats(0, 50),
    nodes_for_queue=st.integers(0, 5),
    occupied_nodes=st.integers(0, 8),
    asked_workers=st.integers(0, 18),
)
# Each demand lasts for some seconds.
stories = st.lists(st.tuples(demands, st.integers(1, 12)), min_size=1, max_size=8)
floors = st.integers(0, 8)


def sizes(story, limits=LIMITS, floor=0):
    """The verdict of each second."""
    verdicts = [Verdict(floor)]
    for now, demand in enumerate(demand for demand, seconds in story for _ in range(seconds)):
        verdicts.append(next_size(limits, floor, demand, verdicts[-1], now))
    return verdicts[1:]


@given(stories, floors, st.sampled_from([None, 1, 60]))
def test_the_size_stays_within_its_bounds_and_meets_a_jobs_request_at_once(story, floor, patience):
    asked = [demand.asked_workers for demand, seconds in story for _ in range(seconds)]
    for verdict, workers in zip(
        sizes(story, replace(LIMITS, shrink_seconds=patience), floor), asked, strict=True
    ):
        assert floor <= verdict.nodes <= 8
        assert LIMITS.workers_with(verdict.nodes) >= workers
        assert bool(verdict.reason) == (verdict.nodes > floor)


@given(stories, floors)
def test_with_no_work_it_returns_to_its_floor_and_forgets(story, floor):
    last = sizes([*story, (Demand(), 62)], floor=floor)[-1]
    assert (last.nodes, len(last.history)) == (floor, 1)


@given(stories)
def test_no_node_goes_within_its_patience(story):
    joined = [(replace(demand, nodes=8), seconds) for demand, seconds in [*story, (Demand(), 1)]]
    counts = [each.nodes for each in sizes(joined, replace(LIMITS, shrink_seconds=100))]
    assert counts == sorted(counts)


@given(st.sampled_from([None, 600]))
def test_nodes_that_have_not_come_are_given_up_with_their_work(patience):
    story = [(Demand(asked_workers=18), 2), (Demand(nodes=1), 35)]
    counts = [each.nodes for each in sizes(story, replace(LIMITS, shrink_seconds=patience))]
    assert (counts[20], counts[-1]) == (8, 1)


@given(stories, floors)
def test_a_fixed_cluster_follows_only_people(story, floor):
    quiet = [(replace(demand, asked_workers=0), seconds) for demand, seconds in story]
    assert {each.nodes for each in sizes(quiet, replace(LIMITS, cluster_workers=18), floor)} == {floor}


@given(demands, st.builds(Tasks, st.floats(0.1, 1e4), st.floats(0, 1e5)))
def test_more_work_never_gets_fewer_nodes(demand, more):
    larger = replace(demand, tasks=[*demand.tasks, more])
    assert sizes([(larger, 5)])[-1].nodes >= sizes([(demand, 5)])[-1].nodes


@given(st.floats(0.1, 30), st.floats(0, 1e6))
def test_tasks_get_no_more_workers_than_they_can_use(workers, seconds):
    assert sizes([(Demand(tasks=[Tasks(workers, seconds)]), 5)])[-1].nodes <= LIMITS.nodes_for(workers)


def test_what_makes_it_grow():
    def after(demand, seconds=5):
        last = sizes([(Demand(), 5), (demand, seconds)])[-1]
        return last.nodes, last.reason

    assert after(BURST) == (8, "for waiting tasks")
    assert after(BURST, seconds=2) == (0, "")
    assert after(Demand(tasks=[Tasks(1000, 0.19)])) == (0, "")
    assert after(Demand(tasks=[Tasks(1, 1)], data=3)) == (2, "for the memory that the data takes")
    assert after(Demand(data=3)) == (0, "")
    assert after(Demand(nodes_for_queue=2, occupied_nodes=1), seconds=1) == (3, "for queued jobs")


def test_it_keeps_the_nodes_that_its_data_needs():
    assert sizes([(BURST, 5), (Demand(nodes=8, data=3), 100)])[-1].nodes == 2


def test_idle_nodes_go_first_and_machines_are_emptied():
    machines = {"a": "one", "b": "two", "c": "two", "d": "three", "e": "four"}
    candidates = [Candidate(name, name == "e", machine) for name, machine in machines.items()]
    assert first_to_retire(candidates, ["one", *machines.values()], 5) == ["d", "b", "c", "a", "e"]


def test_a_simulated_day_costs_under_two_fifths_of_a_fixed_cluster():
    days = scaling.compare(64, seed=0)
    assert days["daskup"].gpu_hours < 0.4 * days["fixed"].gpu_hours
    assert max(job.began_at - job.arrives_at for job in days["daskup"].jobs) <= scaling.BOOT_SECONDS[1]
