from turnout.core.graph import TaskSpec
from turnout.core.priorities import Priority
from turnout.core.states import TaskKey
from turnout.scheduler.ready_queue import Barrier, ReadyQueue


def test_a_retry_does_not_overtake_its_callback_by_an_earlier_place_in_the_queue():
    queue, key = ReadyQueue(lambda key: TaskSpec(task_id=key.task_id), lambda _: Priority(1, 0)), TaskKey("t")

    def best():
        queue.let_in(lambda _: True)
        return queue.best(lambda _: True, lambda _: None)

    # A clearing elsewhere in the run announces it a second time.
    queue.extend([key, key])
    assert best() == key

    queue.extend([callback := Barrier(lambda: None), key])
    assert best() is None
    callback.release()
    assert best() == key
