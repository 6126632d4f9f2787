# Fails every other time.
if [ -e failed-once ]; then
    rm failed-once
    echo paces
else
    touch failed-once
    echo "connection reset" >&2
    exit 1
fi
