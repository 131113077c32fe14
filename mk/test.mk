PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
# A make of its own, so that it sees the packages that were installed a moment ago.
SUBMAKE = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))
# After `sudo make`, a plain `make` must still be able to write there.
RETURN_BUILD = [ -z "$$SUDO_UID" ] || chown -hR "$$SUDO_UID:$$SUDO_GID" $(BUILD)

.PHONY: setup test
setup: ## install the Debian packages that the build, the tests and the linters need
	@scripts/install-packages

test: ## run the tests; T='tests/live/test_cases.py -k reset' picks some
	@scripts/install-packages
	@$(SUBMAKE) test-programs; status=$$?; $(RETURN_BUILD); exit $$status
	@BUILD=$(BUILD) $(PYTHON) -B -m pytest $(T)
