"""ICAO type designators for the IATA aircraft codes that schedules use."""

import polars as pl

_IATA_CODES_BY_DESIGNATOR = {
    "A306": "AB6 ABY", "A310": "310 312 313", "A318": "318", "A319": "319 32D", "A19N": "31N", "A320": "320 32A 32S",
    "A20N": "32N", "A321": "321 32B", "A21N": "32Q", "A332": "330 332 33X", "A333": "333", "A338": "338", "A339": "339",
    "A343": "340 343", "A346": "346", "A359": "350 359", "A35K": "351", "A388": "380 388", "BCS1": "221 CS1",
    "BCS3": "220 223 CS3", "AT43": "AT4", "AT45": "AT5", "AT72": "AT7 ATR", "B712": "717", "B733": "733 73C",
    "B734": "734 73P", "B735": "735 73E", "B736": "736", "B737": "737 73G 73W", "B738": "738 73H 7S8",
    "B739": "739 73J", "B38M": "7M8", "B39M": "7M9", "B744": "744 747 74E 74Y", "B748": "748 74H 74N",
    "B752": "752 757 75F 75W", "B753": "753 75T", "B762": "762 76X", "B763": "763 767 76W 76Y", "B764": "764",
    "B772": "772 777", "B77L": "77L 77X 77F", "B77W": "77W 773", "B788": "787 788", "B789": "789", "B78X": "781",
    "B190": "BE1 BEH", "B462": "142", "B463": "143", "RJ85": "AR8", "RJ1H": "AR1", "C919": "919", "CRJ1": "CR1",
    "CRJ2": "CR2 CRJ", "CRJ7": "CR7 CR5", "CRJ9": "CR9", "CRJX": "CRK", "D228": "D28", "D328": "D38", "DH8A": "DH1",
    "DH8B": "DH2", "DH8C": "DH3 DH8", "DH8D": "DH4", "E120": "EM2", "E135": "ER3 ERD", "E145": "ER4 ERJ", "E170": "E70",
    "E75L": "E7W", "E75S": "E75", "E190": "E90", "E195": "E95", "E290": "290", "E295": "295", "F100": "100",
    "JS32": "J32", "JS41": "J41", "MD11": "M11 M1F", "MD82": "M80 M82", "MD83": "M83", "MD88": "M88", "PC12": "PL2",
    "SB20": "S20", "SF34": "SF3", "SU95": "SU9",
}  # fmt: skip
DESIGNATOR_BY_IATA_CODE = {
    code: designator for designator, codes in _IATA_CODES_BY_DESIGNATOR.items() for code in codes.split()
}


def to_icao_designators(aircraft_type: pl.Series) -> pl.Series:
    """Convert upper-case IATA codes, and leave every other value unchanged."""
    return aircraft_type.replace(DESIGNATOR_BY_IATA_CODE)
