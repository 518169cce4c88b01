"""Check that splitting messages does not scan the next line again for each message on a line.

python -m benchmarks.message_splitting
"""

import sys

from benchmarks.measurement import Cost, measure_median_cpu_ms, print_header, print_row

from sectorcast.readers.messages import read_messages

AS_OF_S = 1.735e9
MESSAGE_COUNT = 2000
# The second line has 1,000 times as many tokens in the long case. Scanning it per message would exceed this ratio.
MAX_RATIO = 10


def measure_reading(token_count: int) -> Cost:
    """Read one line of `MESSAGE_COUNT` messages, followed by one line of `token_count` tokens."""
    text = "(FPL-) ABCDEFGH " * MESSAGE_COUNT + "\n" + "ABCDEFGH " * token_count + "!"
    return Cost(measure_median_cpu_ms(lambda _: read_messages(text, AS_OF_S), 3))


def main() -> None:
    long_line = measure_reading(20_000)
    short_line = measure_reading(20)
    print_header(f"CPU time to read {MESSAGE_COUNT:,} messages on one line")
    print_row("before a line of 20,000 tokens", long_line, "before one of 20 tokens", short_line)
    ratio = long_line.duration_ms / short_line.duration_ms
    if ratio >= MAX_RATIO:
        sys.exit(f"the ratio is {ratio:.1f}; expected less than {MAX_RATIO}")


if __name__ == "__main__":
    main()
