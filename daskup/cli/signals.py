"""Lets a command clean up after a signal, as it does after Ctrl-C."""

import signal


def interrupt_on(*numbers: signal.Signals) -> None:
    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores a signal on purpose.
            signal.signal(number, signal.default_int_handler)
