# The program that plants known waits, and the slow tests of looks.

workloads: $(BUILD)/tests/daemon/programs/waiter
$(BUILD)/tests/daemon/programs/waiter: BUILD_WORKLOAD += -fomit-frame-pointer
