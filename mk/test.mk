# test, test-quick, test-all, lint and demo. Each installs what it lacks and then builds in a second
# make, because pkg-config is asked while the Makefile is read.

JOBS ?= $(shell nproc)
KEEP_OWNER = scripts/keep-owner $(BUILD)
SUBMAKE = $(KEEP_OWNER) $(MAKE) --no-print-directory
SUBMAKE_PARALLEL = $(SUBMAKE) -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
NEED_ROOT = [ "$$(id -u)" = 0 ] || { echo "Sampling every CPU needs root: sudo make $@" >&2; exit 1; }

# `make test TESTS=tests/tools/record/record.bats` runs only those. Folders called heavy are for test-all.
TESTS ?= $(UNIT_TESTS) $(sort $(shell find tests -name heavy -prune -o -name '*.bats' -print))
TALLY = $(abspath $(BUILD))/tally
RUN_TESTS = BUILD=$(BUILD) TEST_TALLY='$(TALLY)' $(KEEP_OWNER) scripts/run-tests

.PHONY: test test-all test-heavy
test:
	@$(NEED_ROOT)
	@scripts/install-packages build test $(if $(filter test-all,$(MAKECMDGOALS)),heavy)
	+@$(SUBMAKE_PARALLEL) all test-programs
	@rm -f '$(TALLY)'
	@$(RUN_TESTS) $(TESTS)

# The unit tests but for the slow ones, and a few that run the programs. Keep it under a minute.
SLOW_UNIT_TESTS := store_calls month lines debug_files twins elf_image languages
QUICK_TESTS = $(filter-out $(addprefix %/test_,$(SLOW_UNIT_TESTS)),$(UNIT_TESTS)) \
	tests/daemon/collect/kernel.bats tests/simulation/processes.bats tests/tools/report/report.bats

.PHONY: test-quick
test-quick:
	@$(NEED_ROOT)
	+@$(MAKE) --no-print-directory test TESTS='$(QUICK_TESTS)'

# Tests that need a heavy peer add themselves to this target, and run through $(RUN_TESTS).
test-heavy:
	@:

# Its packages come first, since some of the ordinary tests skip themselves without them.
test-all: test
	+@$(SUBMAKE) -j1 -k test-heavy
	@scripts/sum-tally '$(TALLY)'

LINTS := lint-format lint-includes lint-tidy lint-shell lint-python
.PHONY: lint $(LINTS)
lint:
	@scripts/install-packages build test lint
	+@$(SUBMAKE) -k $(LINTS) lint-javascript

$(LINTS): lint-%:
	@scripts/lint $* $(ALL_CPPFLAGS) -std=gnu11 $(TIDY_FLAGS)

$(BUILD)/demo/workload: demo/workload.c
	@mkdir -p $(@D)
	$(CC) -O2 -g $(WARNINGS) -o $@ $< -lm

.PHONY: demo
demo:
	@$(NEED_ROOT)
	@scripts/install-packages build
	@echo "Building..." >&2
	+@$(SUBMAKE_PARALLEL) all $(BUILD)/demo/workload
	@$(KEEP_OWNER) demo/run $(BUILD)
