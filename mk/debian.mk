# The other supported Debian release, in a throwaway root: 13 on a host with 12, and 12 on 13.
# `make test-debian` runs `make test` there. `make test-debian-package` tests the package there, and
# looks for clang's warnings.

OTHER_DEBIAN ?= $(if $(shell grep -sx VERSION_CODENAME=trixie /etc/os-release),bookworm,trixie)
ON_OTHER_DEBIAN = mkdir -p $(BUILD) && BUILD=$(BUILD) TEST_TALLY='$(TALLY)' $(KEEP_OWNER) \
	tests/debian/run $(OTHER_DEBIAN)

# CI empties this, and gives each target to whichever lane is free.
DEBIAN_TESTS ?= test-debian test-debian-package
test-heavy: $(DEBIAN_TESTS)

.PHONY: test-debian test-debian-package lint-clang
test-debian:
	@$(NEED_ROOT)
	@scripts/install-packages package
	@$(ON_OTHER_DEBIAN) 'build test' WERROR=$(WERROR) test

test-debian-package:
	@$(NEED_ROOT)
	@scripts/install-packages package
	@$(ON_OTHER_DEBIAN) 'build test deb package' WERROR=$(WERROR) -k lint-clang test-package

lint-clang: $(BUILD)/generated/tools/export/pprof.pb-c.h
	@scripts/install-packages build test
	@find lib kernel-interface daemon tools demo tests/support tests/simulation $(UNIT_TEST_SOURCES) \
		-name '*.c' ! -name '*.bpf.c' -print0 | \
		xargs -0 -n 40 -P $(JOBS) clang $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -Werror -fsyntax-only
