"""A progress bar on standard error, on a terminal only."""

import sys

from tqdm import tqdm

from tf1_mnist.terminal.console import SafeStream


def create_progress_bar(initial: int, total: int) -> tqdm:
    # ASCII works in any code page.
    bar = tqdm(initial=initial, total=total, unit="step", ascii=True, leave=False, disable=None)
    if isinstance(sys.stdout, SafeStream) and sys.stdout.isatty():
        sys.stdout.before_line = bar.clear  # the next update draws it again
    return bar
