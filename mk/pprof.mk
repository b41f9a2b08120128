# The encoder of pprof's format is generated from tools/formats/pprof.proto.

GENERATED := $(BUILD)/generated
PPROF := $(GENERATED)/tools/formats/pprof.pb-c
ALL_CPPFLAGS += -isystem $(GENERATED)

$(PPROF).c $(PPROF).h &: tools/formats/pprof.proto | $(BUILD)/obj/can-build
	@mkdir -p $(GENERATED)
	protoc --c_out=$(GENERATED) $<

$(PPROF).o: $(PPROF).c
	$(CC) $(ALL_CPPFLAGS) $(filter-out $(WARNINGS),$(ALL_CFLAGS)) -c -o $@ $<

$(TOOLS): $(PPROF).o
$(BUILD)/obj/tools/formats/pprof.o lint-tidy: $(PPROF).h
