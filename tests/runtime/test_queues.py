import threading

from everycall._runtime import queues
from everycall._runtime.queues import WorkerQueue
from tests.support.programs import eventually


def test_nothing_is_lost_while_the_thread_comes_and_goes(monkeypatch):
    """Producers race with the thread's idle exit, and each one's items stay in order."""
    monkeypatch.setattr(queues, "IDLE_S", 0.0001)
    handled = []
    queue = WorkerQueue("test", handled.extend, batch=7, pause=0.0)

    def produce(name):
        for number in range(2000):
            queue.put((name, number))
            if number % 50 == 0:
                assert queue.mark().wait(30) and (name, number) in handled

    producers = [threading.Thread(target=produce, args=(name,)) for name in "abc"]
    for producer in producers:
        producer.start()
    for producer in producers:
        producer.join()
    eventually(lambda: len(handled) == 6000)
    assert all([number for who, number in handled if who == name] == list(range(2000)) for name in "abc")


def test_a_flush_does_the_work_itself_when_no_thread_can_start(monkeypatch):
    """As while the interpreter shuts down."""

    def refuse(name, target):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(queues, "spawn", refuse)
    handled = []
    queue = WorkerQueue("test", handled.extend, batch=7, pause=0.0)
    queue.put(1)
    assert queue.mark().wait(0) and handled == [1]
