"""The format of `OUT.jsonl`."""

FORMAT, VERSION = "recorder-index", 1


def index_path(video: str) -> str:
    return video.rstrip("/") + ".jsonl"
