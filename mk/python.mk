# The tests of CPython. `make test` uses Debian's, and `make test-python` adds the other versions,
# from conda-forge, and real servers.

$(BUILD)/tests/daemon/programs/libmarks.so: tests/daemon/programs/marks.c tests/daemon/programs/burn.h
	@mkdir -p $(@D)
	$(BUILD_WORKLOAD) -shared -fPIC

workloads: $(BUILD)/tests/daemon/programs/libmarks.so

.PHONY: test-python
test-heavy: test-python
test-python: all workloads $(BUILD)/tests/lib/interpreters/test_python_lines
	@$(RUN_TESTS) tests/daemon/runtimes/heavy/python-builds.bats
