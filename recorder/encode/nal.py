"""The two framings of H.264 and HEVC: encoders give start codes, and files hold lengths."""

START_CODE = b"\0\0\1"
NAL_CODECS = ("h264", "hevc")


def has_start_codes(header: bytes) -> bool:
    return header.startswith((START_CODE, b"\0" + START_CODE))


def units(data: bytes) -> list[bytes]:
    return [unit for part in data.split(START_CODE) if (unit := part.rstrip(b"\0"))]


def units_by_length(data: bytes) -> list[bytes]:
    """Splits a packet in a file's framing, where each unit follows its length."""
    found, at = [], 0
    while at < len(data):
        at, start = at + 4 + int.from_bytes(data[at : at + 4]), at + 4
        found.append(data[start:at])
    return found


def parameter_sets_in(keyframe: bytes, codec: str) -> bytes:
    def is_one(unit: bytes) -> bool:
        return unit[0] & 31 in (7, 8) if codec == "h264" else unit[0] >> 1 in (32, 33, 34)

    found = filter(is_one, units(keyframe)) if codec in NAL_CODECS else ()
    return b"".join(b"\0" + START_CODE + unit for unit in found)


def with_lengths(data: bytes) -> bytes:
    return b"".join(len(unit).to_bytes(4) + unit for unit in units(data))


def h264_parameter_sets(header: bytes) -> bytes:
    """Returns the first SPS and PPS with start codes. `header` has those, or is an avcC record."""
    if has_start_codes(header):
        return header
    sps_end = 8 + int.from_bytes(header[6:8])
    pps_length = int.from_bytes(header[sps_end + 1 : sps_end + 3])
    return START_CODE + header[8:sps_end] + START_CODE + header[sps_end + 3 :][:pps_length]
