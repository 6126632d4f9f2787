"""C programs scatter one flat array, which holds each worker's items in turn."""

from pypilot import classic


def work(index, data):
    shares = [classic.PI_Read(channels[index], "%*d", count).tolist() for count in (1, 2)]
    assert shares == [[[88], [1, 2]], [[0], [3, 4]]][index]


classic.PI_Configure()
workers = [classic.PI_CreateProcess(work, index, None) for index in range(2)]
channels = [classic.PI_CreateChannel(classic.PI_MAIN, worker) for worker in workers]
bundle = classic.PI_CreateBundle(classic.PI_SCATTER, channels)
classic.PI_StartAll()
classic.PI_Scatter(bundle, "%*d", 1, [88, 0])
classic.PI_Scatter(bundle, "%*d", 2, [1, 2, 3, 4])
classic.PI_StopMain(0)
