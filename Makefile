PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Open3D and pyrealsense2 link to these even on a machine with no screen.
LIBRARIES := libusb-1.0-0 libudev1 libgl1 libegl1 libx11-6 libidn2-0 libgomp1
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

define install_debian
	@command -v dpkg-query >/dev/null || exit 0; \
	missing=$$(for name in $(1); do dpkg-query -W -f '$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done); \
	[ -z "$$missing" ] || { echo Installing $$missing; $(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing >/dev/null; }
endef

.PHONY: demo test lint bench install install-dev

demo: install
	$(BIN)/pietwin demo

test: install-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install-dev
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python -m benchmarks

install: $(VENV)/.installed
	$(call install_debian,$(LIBRARIES))

install-dev: install $(VENV)/.installed-dev
	$(call install_debian,chromium)

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	@echo Installing PIE Twin into $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@
