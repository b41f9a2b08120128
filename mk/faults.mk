# Tests of what goes wrong: failing calls, a full disk, killed processes, and long use.

FAULTS := $(BUILD)/tests/faults
DISK_CALLS := write pwrite posix_fallocate fsync fdatasync ftruncate openat mkdirat linkat \
	renameat unlinkat

$(FAULTS)/test_store_calls: $(BUILD)/obj/tests/faults/disk.o
$(FAULTS)/test_store_calls: ALL_LDFLAGS += $(DISK_CALLS:%=-Wl,--wrap=%)

test-programs: $(FAULTS)/churn
$(FAULTS)/churn: tests/faults/churn.c
	@mkdir -p $(@D)
	$(BUILD_WORKLOAD)

# `make test` runs these two at a smaller size.
.PHONY: test-faults
test-heavy: test-faults
test-faults: all test-programs
	@KILLS=200 PROCESSES=100000 $(RUN_TESTS) tests/faults/kills.bats tests/faults/memory.bats
