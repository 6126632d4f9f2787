from mpi4py import MPI

import pypilot as pi

world = MPI.COMM_WORLD
farm = pi.Farm(comm=world.Split(world.rank > 0))
ranks = farm.run(lambda farm: set(farm.map(lambda _: MPI.COMM_WORLD.rank, range(9))))
assert world.allgather(ranks) == [{0}, {2}, None]
print("the end")
