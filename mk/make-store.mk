# Writes stores with known contents for the tests of the commands that read them.

test-programs: $(BUILD)/tests/tools/make_store

$(BUILD)/tests/tools/make_store: $(BUILD)/obj/tests/tools/make_store.o \
		$(BUILD)/obj/tests/support/scripted_store.o $(LIB)
	@mkdir -p $(@D)
	$(LINK)
