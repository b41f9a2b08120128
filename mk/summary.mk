# The slow tests of `everprof summary`: a trial with the daemon, and whole generated days.

$(BUILD)/tests/daemon/programs/service-slower: tests/daemon/programs/service.c \
		tests/daemon/programs/burn.h
	@mkdir -p $(@D)
	$(BUILD_WORKLOAD) -DREGRESSION

.PHONY: test-summary
test-heavy: test-summary
test-summary: all $(addprefix $(BUILD)/tests/,daemon/programs/service daemon/programs/service-slower \
		tools/make_store)
	@$(RUN_TESTS) tests/tools/summary/heavy/trial.bats tests/tools/summary/heavy/steady.bats
