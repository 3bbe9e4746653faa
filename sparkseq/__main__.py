import gc
import sys


def main() -> int:
    """The command line as a process of its own."""
    # Imports make many objects and little garbage. Collecting it, also at exit, takes a quarter of `check`.
    gc.set_threshold(100_000)
    from sparkseq import cli

    code = cli.main()
    gc.freeze()
    return code


if __name__ == "__main__":
    sys.exit(main())
