"""Three stages at once: one makes signals, several find their peaks, and MAIN reports them.

It needs three processes or more.
"""

import numpy as np

import pypilot as pi


def make_signals() -> None:
    for frequency in (5, 50, 120):
        signals.send(np.sin(2 * np.pi * frequency * np.arange(1024) / 1024))
    signals.close()


def find_peaks() -> None:
    for signal in signals:
        peaks.send(int(np.abs(np.fft.rfft(signal)).argmax()))
    peaks.close()


pilot = pi.configure()
workers = [pilot.process(find_peaks) for _ in range(max(pilot.size - 2, 1))]
signals = pilot.queue(pilot.process(make_signals), workers, carries=np.ndarray)
peaks = pilot.selector(pilot.channel(worker, pi.MAIN, carries=int) for worker in workers)

with pilot.start():
    print(*(f"peak at {hz} Hz" for hz in sorted(hz for _, hz in peaks.messages())), sep="\n")
