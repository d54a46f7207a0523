PYTHON ?= python3
BIN := .venv/bin
# A test waits for about half of its time, so this many keep two cores busy.
WORKERS ?= 5
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal
# Without cached bytecode, each of the hundreds of commands that the tests run compiles anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-ext test-drivers test-gnome test-vm wheel man lint bench bench-wayland bench-service bench-features bench-footage bench-text bench-deadlines bench-sizes soak gif screenshot
.NOTPARALLEL:

demo: packages-demo .venv/ready
	$(BIN)/python -m rig.demo

test: packages-test lint
	$(PYTEST) -m "not slow"

test-slow: packages-test .venv/ready
	$(PYTEST) -m slow

# The wlroots tests through ext-image-copy-capture, and windows. Needs root and debootstrap.
test-ext: packages-test .venv/ready
	sway=$$(scripts/newest-sway) && SWAY=$$sway SWAY_WITHOUT=zwlr_screencopy_manager_v1 \
		$(PYTEST) -k "(wlroots or (sources and wayland)) and not upside_down and not xwayland"
	SWAY=$$(scripts/newest-sway) $(PYTEST) tests/ext/*.py

# Today's Mesa and FFmpeg, and stand-in GPUs. Needs root and debootstrap.
test-drivers:
	scripts/test-drivers -k "not toolkit and not audio" tests/drivers/test_stand_ins.py tests/gl tests/convert \
		tests/api/test_glrecorder.py tests/api/test_frame_recorder.py tests/encode/test_failover.py \
		tests/sources/x11/test_texture.py

# Needs root and debootstrap.
test-gnome:
	scripts/test-gnome tests/gnome/test_shell.py

# Dma-bufs and KDE, under a real kernel in qemu. Needs root and debootstrap.
test-vm:
	scripts/test-vm tests/vm/test_*.py

# One wheel serves every Python from 3.11 on. auditwheel proves which systems it suits.
wheel: .venv/ready
	$(BIN)/pip install --quiet auditwheel patchelf
	rm -rf build/wheel
	$(BIN)/python -m build --outdir build/wheel
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

man: .venv/ready
	$(BIN)/python -m rig.man_page

lint: packages-test .venv/ready node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/eslint --max-warnings 0 recorder
	clang-format --dry-run --Werror $$(find native rig tests -name '*.[ch]')

bench: packages-bench .venv/ready
	$(BIN)/pip install --quiet pixelflux
	$(BIN)/python -m benchmarks.compare $(ARGS)

bench-wayland: packages-bench .venv/ready
	$(BIN)/python -m benchmarks.compare --wayland --scenes idle desk scroll $(ARGS)

bench-features: packages-bench .venv/ready
	$(BIN)/pip install --quiet imageio-ffmpeg
	$(BIN)/python -m benchmarks.features $(ARGS)

bench-footage: packages-bench .venv/ready
	$(BIN)/python -m benchmarks.footage $(ARGS)

bench-text: packages-bench packages-test .venv/ready
	$(BIN)/python -m benchmarks.text $(ARGS)

bench-service: packages-bench .venv/ready
	$(BIN)/python -m benchmarks.service $(ARGS)

bench-deadlines: packages-test .venv/ready
	$(BIN)/python -m benchmarks.deadlines $(ARGS)

bench-sizes: packages-bench .venv/ready
	$(BIN)/python -m benchmarks.sizes $(ARGS)

soak: packages-test .venv/ready
	$(BIN)/python -m benchmarks.soak $(ARGS)

gif: packages-test .venv/ready
	$(BIN)/python -m rig.readme_gif

screenshot: packages-test .venv/ready
	$(BIN)/python -m rig.readme_review

packages-%:
	scripts/system-packages $*

.venv/ready: pyproject.toml setup.py $(wildcard native/*.c native/*/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund --loglevel=error
