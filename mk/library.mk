# libeverprof: the shared library, from the same objects as the programs, and its installation.

LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig

# The number is that of the interface, and changes only if programs would break.
SONAME := libeverprof.so.1
LIBRARY := $(BUILD)/$(SONAME)

# Nothing can replace a function of lib/, so the compiler may inline as it would in a program.
$(LIB_OBJECTS): ALL_CFLAGS += -fPIC -fno-semantic-interposition
$(LIB_OBJECTS): mk/library.mk

all: $(LIBRARY)

# nodelete: GLib keeps pointers to the library's strings, so dlclose() must leave it mapped.
# Clang leaves the sanitizers' symbols for the program to define.
$(LIBRARY): $(call objects,lib/public/*.c) $(LIB) lib/public/everprof.map
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=$(filter %.map,$^) \
		-Wl,--gc-sections -Wl,-z,nodelete $(if $(SANITIZE),,-z defs) \
		-o $@ $(filter-out %.map,$^) $(ALL_LIBS)

$(BUILD)/tests/lib/public/test_api: $(LIBRARY)
$(BUILD)/tests/lib/public/test_api: private ALL_LDFLAGS += -Wl,-rpath,'$$ORIGIN/../..'

# The example includes the header by its installed name.
lint-tidy: ALL_CPPFLAGS += -idirafter lib

.PHONY: install-library uninstall-library
install: install-library
install-library: $(LIBRARY)
	install -D -m 644 $(LIBRARY) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libeverprof.so"
	install -D -m 644 lib/everprof.h "$(DESTDIR)$(INCLUDEDIR)/everprof.h"
	install -D -m 644 lib/public/everprof.pc.in "$(DESTDIR)$(PKGCONFIGDIR)/everprof.pc"
	sed -i 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		"$(DESTDIR)$(PKGCONFIGDIR)/everprof.pc"
ifeq ($(DESTDIR),)
	@echo "To let programs find libeverprof: sudo ldconfig"
endif

uninstall: uninstall-library
uninstall-library:
	rm -f "$(DESTDIR)$(LIBDIR)/$(SONAME)" "$(DESTDIR)$(LIBDIR)/libeverprof.so"
	rm -f "$(DESTDIR)$(INCLUDEDIR)/everprof.h" "$(DESTDIR)$(PKGCONFIGDIR)/everprof.pc"
