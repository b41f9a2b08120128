# The encoder of pprof's format is generated from tools/export/pprof.proto.

GENERATED := $(BUILD)/generated
PPROF := $(GENERATED)/tools/export/pprof.pb-c
ALL_CPPFLAGS += -isystem $(GENERATED)

$(PPROF).c $(PPROF).h &: tools/export/pprof.proto | $(BUILD)/obj/can-build
	@mkdir -p $(GENERATED)
	protoc --c_out=$(GENERATED) $<

$(PPROF).o: $(PPROF).c
	$(CC) $(ALL_CPPFLAGS) $(filter-out $(WARNINGS),$(ALL_CFLAGS)) -c -o $@ $<

$(TOOLS): $(PPROF).o
$(BUILD)/obj/tools/export/pprof.o lint-tidy: $(PPROF).h
