"""Prints the hosts of the job's ranks, once."""

import socket

import pypilot as pi

if hosts := pi.spmd(lambda team: team.gather(socket.gethostname())):
    print("MAIN of", len(hosts), "on", *sorted(set(hosts)))
