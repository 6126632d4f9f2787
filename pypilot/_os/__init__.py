"""The operating system's processes, signals and cores.

Helper processes load this layer in a bare Python, so it imports only quick standard modules.
"""
