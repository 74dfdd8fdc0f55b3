"""When a GPU counts as hot or held back. The rules and the live collector both go by these."""

BUSY_PERCENT = 50
HOT_C = 83  # data-centre GPUs start to slow at 83 to 90 C, so this needs a slow clock beside it
TOO_HOT_C = 90  # the top of that range, which needs no other sign
SLOW_CLOCK_SHARE = 0.8  # of the peers' clock. Healthy GPUs at their power cap differ by a few percent.
SURE_SAMPLES = 3  # as many polls as NVSentinel asks of a power brake
