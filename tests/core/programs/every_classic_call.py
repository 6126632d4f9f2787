# ruff: noqa: F403, F405
from pypilot.classic import *


def work(index, data):
    factor = PI_Read(to_workers[index], "%d")
    pair = PI_Read(shares[index], "%2d")
    PI_Write(rows[index], "%s", f"{PI_GetName()} {data}")
    PI_Write(sums[index], "%+/d", factor * int(pair.sum()))
    PI_Write(replies[index], "%*lf", 2, [index, 0.5])
    return 0


count = PI_Configure() - 1
workers = [PI_CreateProcess(work, index, "data") for index in range(count)]
PI_SetName(workers[0], "first")
to_workers = [PI_CreateChannel(PI_MAIN, worker) for worker in workers]
shares = PI_CopyChannels(PI_SAME, to_workers)
rows, sums, replies = (PI_CopyChannels(PI_REVERSE, to_workers) for _ in range(3))
broadcast, scatter = PI_CreateBundle(PI_BROADCAST, to_workers), PI_CreateBundle(PI_SCATTER, shares)
gather, reduce = PI_CreateBundle(PI_GATHER, rows), PI_CreateBundle(PI_REDUCE, sums)
select = PI_CreateBundle(PI_SELECT, replies)

print(PI_StartAll(), PI_GetName(), PI_GetName(rows[0]), PI_GetName(select), PI_IsLogging())
PI_StartTime()
PI_Log("begun")
print(PI_TrySelect(select), PI_ChannelHasData(replies[0]), PI_GetBundleSize(select))
PI_Broadcast(broadcast, "%d", 10)
PI_Scatter(scatter, "%2d", [1, 2, 3, 4])
print(PI_Gather(gather, "%s"), PI_Reduce(reduce, "%+/d"))
print(sum(PI_Read(PI_GetBundleChannel(select, PI_Select(select)), "%2lf").sum() for _ in workers))
print(0 < PI_EndTime() < 60)
PI_StopMain(0)
print("stopped")
