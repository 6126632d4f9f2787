"""The envelopes that ranks send to one another's mailbox.

A label holds a kind, and the number of a channel, or of the sender where there is no channel.

    SMALL, LARGE, MEETING   a message; its content comes from a codec
    CLOSE                   the writer will send no more
    CREDIT                  how many messages the reader has taken
    GO                      how many meetings the hub has let go ahead
    QUEUE                   a request of a queue's reader, or its answer; see `queues`
    FINISHED                the sender's process has ended, and nothing follows
    NOTICE_PART, _END       a pickled object, in pieces, from one rank's listeners to another's
    OPEN                    the writer has made a channel for messages by index; see `team.streams`
    GREETING                the sender waits for this rank, and must be told when it finishes

A team's links are channels too. A link's number holds its team's, and then the sender's rank. They
are made while the job runs, so an envelope may come before its end exists.
"""

SMALL, LARGE, MEETING, CLOSE, CREDIT, GO, QUEUE, FINISHED, NOTICE_PART, NOTICE_END = range(10)
OPEN, GREETING = 10, 11
KIND_BITS = 4
RANK_BITS = 24
# A declared team's number is a multiple of the first of these. The others are bits that mark the
# number of a team from a split, of a team's links for calls that do not wait, and of a stream.
DECLARED, SPLIT, AHEAD, STREAM = 1 << 8, 1 << 32, 1 << 33, 1 << 34

# How many SMALL messages may be unread on a channel, and the least data for which a broadcast or
# reduce is a meeting.
WINDOW = 64
MEETING_SIZE = 64 * 1024
