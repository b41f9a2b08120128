# `make test-java`: Debian's JVM, and the other versions from conda-forge.

.PHONY: test-java
test-heavy: test-java
test-java: all
	@$(RUN_TESTS) tests/daemon/runtimes/heavy/java.bats
