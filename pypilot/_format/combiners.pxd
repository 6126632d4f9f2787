# It needs no C types. Compiled callers reach a compiled method sooner.
