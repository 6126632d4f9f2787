#!/bin/sh
# `condor-report hosts LOG` as a pipeline. A host's pattern is worked out once, at the end.
export LC_ALL=C
grep -F ' was ACCEPTED' "$1" | awk '
$(NF - 4) == "on" && $(NF - 7) == "Request" && $NF == "ACCEPTED" {
    name = $(NF - 3)
    parts = split(name, part, "@")
    if (parts > 1) seen[name ~ /(^|@)glidein_.*@/ ? "G" : "R", part[parts]]++
}
END {
    for (key in seen) {
        pattern = key
        gsub(/[0-9]+\./, "#.", pattern)
        count[pattern] += seen[key]
    }
    for (key in count) {
        split(key, part, SUBSEP)
        print part[1], part[2], count[key]
    }
}' | sort | awk '
BEGIN { print "GLIDE-INS" }
$1 == "R" && !regular++ { print "\nREGULAR" }
{ printf "%5d %s\n", $3, $2 }'
