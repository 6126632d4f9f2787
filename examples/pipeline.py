"""Three stages at once: one makes signals, one finds their spectra, and MAIN reports the peaks.

It needs three processes.
"""

import numpy as np

import pypilot as pi


def make_signals() -> None:
    time = np.linspace(0, 1, 1024, endpoint=False)
    for frequency in (5, 50, 120):
        signals.write("%^lf", np.sin(2 * np.pi * frequency * time))
    signals.close()


def transform() -> None:
    for signal in signals.messages("%^lf"):
        spectra.write("%^lf", np.abs(np.fft.rfft(signal)))
    spectra.close()


pilot = pi.configure()
source = pilot.process(make_signals, name="source")
transformer = pilot.process(transform, name="transformer")
signals = pilot.channel(source, transformer, name="signals")
spectra = pilot.channel(transformer, pi.MAIN, name="spectra")

with pilot.start():
    for spectrum in spectra.messages("%^lf"):
        print(f"peak at {spectrum.argmax()} Hz")
