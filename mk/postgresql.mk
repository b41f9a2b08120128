# Two incidents of a real PostgreSQL, as `everprof diff --waits` shows them.

.PHONY: test-postgresql
test-heavy: test-postgresql
test-postgresql: all
	@$(RUN_TESTS) tests/tools/diff/heavy/postgresql.bats
