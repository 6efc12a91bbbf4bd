import os
import signal

from taskferry.launcher import supervise


def put_off_a_signal(_):
    """As Dramatiq does while its processes start."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    os.kill(os.getpid(), signal.SIGTERM)
    return 7 if signal.SIGTERM in signal.sigpending() else 1


def test_a_command_may_put_off_signals_while_it_starts():
    assert supervise(put_off_a_signal, None) == 7
