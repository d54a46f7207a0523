"""`make gif`: the recorder records a terminal in which it is used."""

from contextlib import closing
from pathlib import Path

from rig.user import User

SESSION = r"""
run() {
    printf '\033[1;32m$\033[0m '; sleep 0.5
    for ((i = 0; i < ${#1}; i++)); do printf %s "${1:i:1}"; sleep 0.04; done
    sleep 0.3; echo; eval "$1" | sed "s|$HOME|~|"; sleep 0.6
}
run 'recorder start a.mp4'
run 'recorder mark "logged in"'
run 'recorder status'
run 'recorder stop'
sleep 2
"""

if __name__ == "__main__":
    with closing(User()) as user:
        user.run(
            *("record", Path("docs/demo.gif").absolute(), "--overwrite", "--file-mode", "644"),
            *("--virtual", "720x220", "--fps", "20", "--no-cursor", "--"),
            *(
                "xterm",
                "-fa",
                "DejaVu Sans Mono",
                "-fs",
                "12",
                "-geometry",
                "80x12+0+0",
                "-b",
                "12",
            ),
            *("-bw", "0", "-bg", "black", "-fg", "gray90", "-e", "bash", "-c", SESSION),
        )
