import signal
import threading
import time

from likeminded.core.threads import in_threads


def test_a_signal_is_handled_while_jobs_still_run():
    handled = threading.Event()

    def work():
        time.sleep(0.05)  # Until the reader waits.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return handled.wait(2)

    before = signal.signal(signal.SIGUSR1, lambda *_: handled.set())
    signal.siginterrupt(signal.SIGUSR1, False)  # As Polars does for Ctrl-C.
    try:
        assert list(in_threads(lambda job: job(), [work, list], 2)) == [True, []]
    finally:
        signal.signal(signal.SIGUSR1, before)
