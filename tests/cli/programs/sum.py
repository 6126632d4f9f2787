import pypilot as pi


def work(index):
    total.write("%+/d", index)


pilot = pi.configure()
total = pilot.reducer([pilot.process(work, i) for i in range(1, pilot.size)], pi.MAIN)
with pilot.start():
    print("sum", total.reduce("%+/d", own=0), "of", pilot.size)
