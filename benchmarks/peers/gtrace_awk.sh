#!/bin/sh
# Usage: gtrace_awk.sh FOLDER JOBS. Runs that many `zcat | awk` pipelines at once, and prints
# `type count` lines.
export LC_ALL=C
cd "$1" || exit
printf '%s\n' part-*.csv.gz |
    xargs -P "$2" -n 25 sh -c \
        'zcat "$@" | awk -F, "{ n[\$4]++ } END { for (type in n) print type, n[type] }"' sh |
    awk '{ n[$1] += $2 } END { for (type in n) print type, n[type] }'
