# Writes the archives of a generated fleet, for bench/archives.py.

test-programs: $(BUILD)/make_fleet

$(BUILD)/make_fleet: $(BUILD)/obj/bench/workloads/make_fleet.o $(LIB)
	$(LINK)
