# `make test` uses Debian's Ruby and PHP. This adds the other versions, from conda-forge, and servers.

.PHONY: test-ruby-and-php
test-heavy: test-ruby-and-php
test-ruby-and-php: all workloads
	@$(RUN_TESTS) tests/daemon/runtimes/heavy/ruby-and-php.bats
