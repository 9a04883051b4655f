"""`python -m stream_detector` is the `stream-detector` command."""

from stream_detector.cli.main import main

if __name__ == "__main__":
    main()
