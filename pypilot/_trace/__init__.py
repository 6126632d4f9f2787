"""Records what a program did, and explains it afterwards."""
