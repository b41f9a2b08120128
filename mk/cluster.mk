# `everprof cluster`: its tests against Open MPI, scikit-learn and SciPy.

.PHONY: test-mpi test-statistics
test-heavy: test-mpi test-statistics
test-mpi: all
	@$(RUN_TESTS) tests/tools/cluster/heavy/job.bats
test-statistics: all $(BUILD)/tests/tools/make_store
	@OMP_NUM_THREADS=1 $(RUN_TESTS) tests/tools/cluster/heavy/test_peers.py

lint-tidy: ALL_CPPFLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags ompi-c))
