# The program that plants known waits.

workloads: $(BUILD)/tests/daemon/programs/waiter
$(BUILD)/tests/daemon/programs/waiter: BUILD_WORKLOAD += -fomit-frame-pointer
