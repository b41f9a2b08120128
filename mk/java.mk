# `make test-java`: Debian's JVM, and the other versions from conda-forge.

.PHONY: test-java
test-heavy: test-java
test-java: all
	@$(RUN_TESTS) tests/daemon/runtimes/heavy/java.bats

# The guest has no compiler.
$(BUILD)/tests/vm/Small.class: tests/vm/Small.java
	javac --release 11 -d $(@D) $<
