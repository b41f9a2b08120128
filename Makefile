# `make` builds build/everprofd and build/everprof. The other targets are in mk/.

VERSION := 0.1.0
BUILD ?= build
PKG_CONFIG ?= pkg-config

PACKAGES := glib-2.0 libelf libdw libzstd libxxhash liblzma json-c inih libsystemd \
	libprotobuf-c zlib libdeflate ncursesw libcurl libxml-2.0 libbpf libmicrohttpd

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wundef -Wwrite-strings
ifdef WERROR
WARNINGS += -Werror
endif
ifdef SANITIZE
SANITIZER_FLAGS := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
PACKAGE_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null)
# The oldest GLib that must serve is RHEL 9's. The compiler warns of any newer function.
GLIB_VERSION := 2.68
GLIB_CPPFLAGS := $(foreach bound,MIN_REQUIRED MAX_ALLOWED, \
	-DGLIB_VERSION_$(bound)=GLIB_VERSION_$(subst .,_,$(GLIB_VERSION)))
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DEVERPROF_VERSION='"$(VERSION)"' $(GLIB_CPPFLAGS) \
	$(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(SANITIZER_FLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread -Wl,--as-needed -Wl,-z,relro,-z,now $(SANITIZER_FLAGS) $(LDFLAGS)
has_library = $(filter /%,$(shell $(CC) $(LDFLAGS) -print-file-name=$(1) 2>/dev/null))
# Static, as binutils keeps no ABI between versions. Only a program that disassembles takes them.
OPCODES_LIBS ?= -l:libopcodes.a -l:libbfd.a $(if $(call has_library,libsframe.a),-l:libsframe.a)
# Static where the system has it so, since loading GSL slows every start.
GSL_LIBS ?= $(if $(call has_library,libgsl.a),-l:libgsl.a -l:libgslcblas.a,-lgsl -lgslcblas)
# Those that pkg-config does not give.
OTHER_LIBS := $(OPCODES_LIBS) $(GSL_LIBS) -lpfm -liberty
ALL_LIBS = $(OTHER_LIBS) $(PACKAGE_LIBS) -lm $(LDLIBS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LIB_OBJECTS := $(call objects,lib/*/*.c)
KERNEL_OBJECTS := $(call objects,kernel-interface/*.c kernel-interface/*/*.c)
DAEMON_OBJECTS := $(call objects,daemon/*.c daemon/*/*.c)
TOOL_OBJECTS := $(call objects,tools/*.c tools/*/*.c)

# Archives, so that a program or a test links only the modules that it uses.
LIB := $(BUILD)/obj/lib.a
KERNEL := $(BUILD)/obj/kernel-interface.a
DAEMON := $(BUILD)/obj/daemon.a
TOOLS := $(BUILD)/obj/tools.a

.PHONY: all clean
all: $(BUILD)/everprofd $(BUILD)/everprof

# memory.o replaces functions of libiberty, in the shared library alone.
$(LIB): $(filter-out %/public/memory.o,$(LIB_OBJECTS))
$(KERNEL): $(KERNEL_OBJECTS)
$(DAEMON): $(filter-out %/main.o,$(DAEMON_OBJECTS))
XML_WRITERS := $(BUILD)/obj/tools/xml_linked.o
$(TOOLS): $(filter-out %/main.o $(XML_WRITERS),$(TOOL_OBJECTS))
$(LIB) $(KERNEL) $(DAEMON) $(TOOLS):
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

LINK = $(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LIBS)

$(BUILD)/everprofd: $(BUILD)/obj/daemon/main.o $(DAEMON) $(KERNEL) $(LIB)
	$(LINK)

$(BUILD)/everprof: $(BUILD)/obj/tools/main.o $(TOOLS) $(KERNEL) $(LIB)
	$(LINK)

# Says which packages are missing, before the compiler says so in its own way.
$(BUILD)/obj/can-build: Makefile
	@CC='$(CC) $(CPPFLAGS)' LDFLAGS='$(LDFLAGS)' PKG_CONFIG='$(PKG_CONFIG)' BPF_CC='$(BPF_CC)' \
		scripts/check-build 'libbpf >= 1.1' \
		'glib-2.0 >= $(GLIB_VERSION)' $(filter-out glib-2.0 libbpf,$(PACKAGES)) $(OTHER_LIBS)
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/obj/can-build
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# libopcodes has taken a second printer, for styled text, since binutils 2.39.
$(BUILD)/obj/tools/analysis/instructions.o: ALL_CPPFLAGS += $(shell $(CC) $(CPPFLAGS) -DPACKAGE \
	-E -include dis-asm.h -x c /dev/null 2>/dev/null | grep -q fprintf_styled_ftype || echo -DOPCODES_UNSTYLED)

# Embedded with .incbin.
$(BUILD)/obj/daemon/control/request.o: schema/org.everprof.control.varlink

clean:
	rm -rf $(BUILD)

.SECONDARY:
.DELETE_ON_ERROR:
include $(wildcard mk/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
