# The profiles for optimisers, fed to clang, BOLT and Go.

.PHONY: test-pgo
test-heavy: test-pgo
test-pgo: all $(BUILD)/tests/tools/make_store
	@$(RUN_TESTS) tests/tools/export/heavy/optimisers.bats
