"""Pollers see the end of a channel and of a queue, and lose nothing."""

import pypilot as pi


def drain():
    for source in (channel, queue):
        values = []
        while not source.is_closed():
            if source.has_data():
                values.append(source.receive())
        print(values)


pilot = pi.configure()
reader = pilot.process(drain)
channel = pilot.channel(pi.MAIN, reader, carries=int)
queue = pilot.queue(pi.MAIN, [reader], int)
with pilot.start():
    for target in (channel, queue):
        for value in range(3):
            target.send(value)
        assert not target.is_closed()
        target.close()
        assert target.is_closed()
