# The in-kernel helper. Each kernel-interface/bpf/programs/NAME.bpf.c is compiled by clang, for the
# machine that $(CC) compiles for, and embedded in the daemon.

BPF_CC ?= clang
BPF_SOURCES := $(wildcard kernel-interface/bpf/programs/*.bpf.c)
BPF_FOLDER := $(BUILD)/obj/kernel-interface/bpf/programs
BPF_ARCH = $(if $(filter aarch64%,$(shell $(CC) -dumpmachine)),arm64,x86)
# The headers of Linux and libbpf are those that $(CC) would find.
BPF_INCLUDES = $(addprefix -idirafter ,$(shell LC_ALL=C $(CC) $(CPPFLAGS) $(PACKAGE_CFLAGS) -E -v \
	-x c /dev/null 2>&1 | sed -n '/^.include <...>/,/^End/s/^ //p'))
BPF_FLAGS = -target bpfel -mcpu=v3 -std=gnu11 -ffreestanding -D__TARGET_ARCH_$(BPF_ARCH) -I. \
	$(BPF_INCLUDES) $(filter-out -Wmissing-prototypes,$(WARNINGS))

# The verifier takes only optimised code, and libbpf needs the types that -g gives.
$(BPF_FOLDER)/%.bpf.o: kernel-interface/bpf/programs/%.bpf.c | $(BUILD)/obj/can-build
	@mkdir -p $(@D)
	$(BPF_CC) $(BPF_FLAGS) -O2 -g -fdebug-prefix-map=$(CURDIR)=. -MMD -MP -c -o $@ $<

$(BUILD)/obj/kernel-interface/bpf/linux_bpf.o: ALL_CFLAGS += -Wa,-I$(BPF_FOLDER)
$(BUILD)/obj/kernel-interface/bpf/linux_bpf.o: $(BPF_SOURCES:%.c=$(BUILD)/obj/%.o)

.PHONY: lint-bpf
lint-tidy: lint-bpf
lint-bpf:
	@clang-tidy --quiet $(BPF_SOURCES) -- $(BPF_FLAGS)
