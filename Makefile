# Each target installs its own prerequisites. Pass options with ARGS, as in `make test ARGS=tests/cli`.

# Debian installs nginx and pgbouncer in /usr/sbin; .tools/bin links to the programs from conda-forge.
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH):/usr/sbin

REQUIREMENT_FILES := constraints.txt pyproject.toml clients/python/pyproject.toml

.PHONY: run test pytest lint bench chaos widget servers

run: servers
	@exec .venv/bin/tidings up --demo $(ARGS)

test: .venv/installed-dev
	@$(MAKE) --no-print-directory --jobs=2 --keep-going lint pytest

# The installation steps are sequential, because each package manager allows one process at a time.
pytest: .venv/installed-dev
	@$(MAKE) --no-print-directory servers
	@$(MAKE) --no-print-directory node_modules/.package-lock.json
	@scripts/install-programs node chromium firefox geckodriver nginx pgbouncer promtool curl openssl mailpit ntfy
	.venv/bin/pytest --numprocesses=auto $(ARGS)

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/installed-dev servers
	.venv/bin/python -m bench $(ARGS)

chaos: .venv/installed-dev servers
	@$(if $(findstring --failover,$(ARGS)),scripts/install-programs etcd patroni)
	.venv/bin/python -m chaos $(ARGS)

widget: node_modules/.package-lock.json
	node clients/js/build.mjs

servers: .venv/installed
	@scripts/install-programs postgres redis

.venv/installed: $(REQUIREMENT_FILES)
	@scripts/make-venv
	@touch $@

.venv/installed-dev: $(REQUIREMENT_FILES)
	@scripts/make-venv dev
	@touch .venv/installed $@

node_modules/.package-lock.json: package-lock.json
	@scripts/install-programs node
	npm ci --ignore-scripts
