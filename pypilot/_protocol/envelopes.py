"""The envelopes that ranks send to one another's mailbox.

A label holds a kind, and the number of a channel, or of the sender where there is no channel.

    SMALL, LARGE, MEETING   a message; its content comes from a codec
    CLOSE                   the writer will send no more
    CREDIT                  how many messages the reader has taken
    GO                      how many meetings the hub has let go ahead
    QUEUE                   a request of a queue's reader, or its answer; see `queues`
    FINISHED                the sender's process has ended, and nothing follows
    NOTICE_PART, _END       a pickled object, in pieces, from one rank's listeners to another's

A team's links are channels too. A link's number holds its team's, and then the sender's rank.
"""

SMALL, LARGE, MEETING, CLOSE, CREDIT, GO, QUEUE, FINISHED, NOTICE_PART, NOTICE_END = range(10)
KIND_BITS = 4
RANK_BITS = 32

# How many SMALL messages may be unread on a channel, and the least data for which a broadcast or
# reduce is a meeting.
WINDOW = 64
MEETING_SIZE = 64 * 1024
