from progress_files import compute_until, mark, stays_unseen

import pypilot as pi

pilot = pi.configure()


def write():
    for number in range(66):
        channel.write("%^b", bytes(4096))
        mark(f"wrote {number + 1}")


channel = pilot.channel(pilot.process(write), pi.MAIN)
with pilot.start():
    compute_until("wrote 64")
    stays_unseen("wrote 65")
    channel.read("%^b")
    compute_until("wrote 65")
    stays_unseen("wrote 66")
    print(sum(len(channel.read("%^b")) for _ in range(65)))
