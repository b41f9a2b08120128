# Each of tests/fuzz/fuzz_*.c, under libFuzzer, ASan and UBSan. `make fuzz` tries new inputs in every
# run, and `make test-fuzz` the same ones.

FUZZ_SECONDS ?= 3
FUZZ_SEED ?= 1
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_CC ?= clang
FUZZ := $(BUILD)/fuzz
FUZZ_OBJ := $(BUILD)/obj/fuzz
FUZZ_FLAGS := -std=gnu11 -pthread -O1 -gline-tables-only -fsanitize=address,undefined \
	-fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_PROGRAMS := $(addprefix $(FUZZ)/,$(FUZZERS))

FUZZED_FOLDERS := $(addprefix lib/,format exact store retention select query archiving views unwind interpreters jit v8 hotspot) \
	daemon/tracking kernel-interface/records
FUZZED := $(wildcard $(FUZZED_FOLDERS:%=%/*.c)) \
	lib/base/text.c lib/base/times.c lib/base/units.c lib/control/varlink.c \
	lib/lines/line_set.c lib/lines/line_table.c lib/symbols/go_table.c lib/symbols/index.c \
	daemon/control/request.c daemon/naming/jit_table.c daemon/frames/frame_step.c \
	daemon/runtimes/defined_functions.c daemon/runtimes/interleaving.c \
	$(wildcard daemon/runtimes/jvm_*.c) \
	daemon/runtimes/node_places.c daemon/runtimes/node_thread.c \
	daemon/workers/snapshot.c kernel-interface/events/events.c tests/support/scripted_store.c

$(FUZZ_OBJ)/%.o: %.c | $(BUILD)/obj/can-build
	@mkdir -p $(@D)
	$(FUZZ_CC) $(ALL_CPPFLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ_OBJ)/lib/format/block.o: FUZZ_FLAGS += -DXXH3_64bits_withSeed=fuzz_checksum \
	-DZSTD_compress=fuzz_compress

$(FUZZ_OBJ)/fuzzed.a: $(FUZZED:%.c=$(FUZZ_OBJ)/%.o)
	@rm -f $@
	$(AR) qcs $@ $^

# What parses nothing comes from the ordinary build.
$(FUZZ_PROGRAMS): $(FUZZ)/%: $(FUZZ_OBJ)/tests/fuzz/fuzz_%.o $(FUZZ_OBJ)/tests/fuzz/fuzz.o \
		$(FUZZ_OBJ)/fuzzed.a $(DAEMON) $(KERNEL) $(LIB)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -fuse-ld=lld -Wl,--wrap=fsync,--wrap=getrandom \
		-o $@ $^ $(ALL_LIBS)

# So that `make test` notices a change that a target no longer compiles with.
test-programs: $(call objects,tests/fuzz/*.c)

.PHONY: fuzz test-fuzz fuzzers
fuzzers: $(FUZZ_PROGRAMS)

test-heavy: test-fuzz
fuzz: FUZZ_MODE = --seconds $(FUZZ_SECONDS)
test-fuzz: FUZZ_MODE = --seed $(FUZZ_SEED)
fuzz test-fuzz:
	@scripts/install-packages build fuzz
	+@$(SUBMAKE_PARALLEL) fuzzers
	@TEST_TALLY='$(TALLY)' $(KEEP_OWNER) tests/fuzz/run $(FUZZ_MODE) $(FUZZ_PROGRAMS)
