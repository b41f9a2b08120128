# `make bench`: everprof beside perf. BENCH_ROWS=GLOB,... picks rows. See bench/README.md.

BENCH_ROWS ?= *
BENCH_REPEATS ?= 3

.PHONY: bench
bench:
	@$(NEED_ROOT)
	@scripts/install-packages build bench
	+@$(SUBMAKE_PARALLEL) all $(BUILD)/make_fleet $(BUILD)/tests/tools/make_store \
		$(BUILD)/tests/simulation/everprofd $(BUILD)/tests/simulation/simulate $(BUILD)/bench/month
	@/usr/bin/python3 -B bench/run.py --build '$(BUILD)' --rows '$(BENCH_ROWS)' \
		--repeats '$(BENCH_REPEATS)'
