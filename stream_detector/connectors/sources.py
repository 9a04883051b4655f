"""From the SOURCE that a user types to a source with one partition."""

from stream_detector.connectors.ports import Source
from stream_detector.errors import SettingsError
from stream_detector.events.roles import FieldOptions, Roles


def open_source(
    source: str, options: FieldOptions, roles: Roles | None = None, start: int = 0
) -> Source:
    """Open a file, `-` or sim://scenario at the position `start`."""
    if source.startswith("sim://"):
        from stream_detector.connectors.simulated import open_simulator

        return open_simulator(source, options, roles, start)
    scheme, is_url, _ = source.partition("://")
    if is_url:
        raise SettingsError(f"{scheme}:// can't be read here; give a file, - or sim://scenario")
    from stream_detector.connectors.files import open_file

    return open_file(source, options, roles, start)
