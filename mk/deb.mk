# `make deb` builds $(BUILD)/deb/everprof_VERSION_ARCHITECTURE.deb, and beside it the library's
# packages and the debug symbols.
# `make test-package` installs it under real systemd in a container.

DEB := $(BUILD)/deb
DEB_SOURCE := $(DEB)/everprof-$(VERSION)

.PHONY: deb test-package

# Debian's tools write into the tree and the folder above it, so they get a copy.
deb:
	@scripts/install-packages build deb
	rm -rf $(DEB_SOURCE) $(DEB)/everprof[_-]* $(DEB)/libeverprof*
	mkdir -p $(DEB_SOURCE)
	tar -c --exclude-vcs --exclude='./build*' --exclude='./everprof.data*' \
		--exclude='./$(patsubst $(CURDIR)/%,%,$(abspath $(BUILD)))' . | \
		tar -x --no-same-owner -C $(DEB_SOURCE)
	$(KEEP_OWNER) env -C $(DEB_SOURCE) -u MAKEFLAGS -u MAKELEVEL -u SANITIZE \
		dpkg-buildpackage --build=binary --no-sign --jobs=$(JOBS)
	rm -rf $(DEB_SOURCE)
	@echo "To install it: sudo apt-get install $$(realpath $(DEB)/everprof_*.deb)"

test-heavy: test-package
test-package: workloads
	@$(NEED_ROOT)
	@scripts/install-packages build test deb package
	@echo "Building the package..." >&2
	@$(SUBMAKE) deb >$(BUILD)/deb.log 2>&1 || { tail -n 40 $(BUILD)/deb.log; exit 1; }
	@$(RUN_TESTS) tests/package/heavy/package.bats
