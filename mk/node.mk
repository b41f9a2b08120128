# Node.js: the host's, and the other versions from conda-forge.

.PHONY: test-node
test-heavy: test-node
test-node: all
	@$(RUN_TESTS) tests/daemon/runtimes/heavy/node.bats
