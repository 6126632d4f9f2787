"""A process has at most one open farm."""

from concurrent.futures import Executor

current: Executor | None = None
