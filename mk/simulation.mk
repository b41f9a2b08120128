# The daemon on a scripted kernel, and the program that plays that kernel.

SIMULATION := $(BUILD)/tests/simulation
test-programs: $(SIMULATION)/everprofd $(SIMULATION)/simulate

# The seam comes before the archives, so that linux.o is left in its own.
$(SIMULATION)/everprofd: $(BUILD)/obj/daemon/main.o $(BUILD)/obj/tests/simulation/seam.o \
		$(DAEMON) $(KERNEL) $(LIB)
	@mkdir -p $(@D)
	$(LINK)

$(SIMULATION)/simulate: $(call objects,tests/simulation/kernel/*.c) $(KERNEL) $(LIB)
	@mkdir -p $(@D)
	$(LINK)
