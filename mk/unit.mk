# Unit tests: tests/FOLDER/test_NAME.c is one cmocka program, $(BUILD)/tests/FOLDER/test_NAME.

UNIT_TEST_SOURCES := $(sort $(shell find tests -name 'test_*.c'))
UNIT_TESTS := $(UNIT_TEST_SOURCES:%.c=$(BUILD)/%)
TEST_SUPPORT := $(BUILD)/obj/test-support.a

$(TEST_SUPPORT): $(call objects,tests/support/*.c)
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_SUPPORT) $(TOOLS) $(DAEMON) $(KERNEL) $(LIB)
	@mkdir -p $(@D)
	$(LINK) -lcmocka

# Whatever a test needs built adds itself to this target.
.PHONY: test-programs
test-programs: $(UNIT_TESTS)
