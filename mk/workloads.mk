# Programs for the daemon's tests to profile. They take no sanitizer and no CFLAGS, which would
# change where their time goes.

WORKLOAD_SOURCES := tests/daemon/programs
WORKLOADS := $(BUILD)/$(WORKLOAD_SOURCES)
BUILD_WORKLOAD = $(CC) -D_GNU_SOURCE -O1 -g -pthread $(WARNINGS) -o $@ $<

$(WORKLOADS)/%: $(WORKLOAD_SOURCES)/%.c $(WORKLOAD_SOURCES)/burn.h
	@mkdir -p $(@D)
	$(BUILD_WORKLOAD)

$(WORKLOADS)/libspin.so: $(WORKLOAD_SOURCES)/spin.c $(WORKLOAD_SOURCES)/burn.h
	@mkdir -p $(@D)
	$(BUILD_WORKLOAD) -shared -fPIC -DHOT=library_hot

# Whatever the compiler's default, and on arm64 with signed return addresses.
$(WORKLOADS)/calls: BUILD_WORKLOAD += -fomit-frame-pointer \
	$(if $(findstring aarch64,$(shell $(CC) -dumpmachine)),-mbranch-protection=standard)

.PHONY: workloads
workloads: $(addprefix $(WORKLOADS)/,spin calls generate move_code libspin.so steps kernel_code stalling_mount brief_threads)
test-programs: workloads

# `make test` makes 300 runs of the short program.
.PHONY: test-short-runs
test-heavy: test-short-runs
test-short-runs: all workloads
	@SHORT_RUNS=5000 $(RUN_TESTS) tests/daemon/collect/short-runs.bats

.PHONY: test-runtimes
test-heavy: test-runtimes
test-runtimes: all
	@$(RUN_TESTS) tests/daemon/naming/heavy/runtimes.bats
