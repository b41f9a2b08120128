# The program that plants known waits, and the slow tests of looks.

workloads: $(BUILD)/tests/daemon/programs/waiter
$(BUILD)/tests/daemon/programs/waiter: BUILD_WORKLOAD += -fomit-frame-pointer

.PHONY: test-wait-stalls
test-heavy: test-wait-stalls
test-wait-stalls: all workloads
	@$(RUN_TESTS) tests/daemon/waits/heavy/stalls.bats
