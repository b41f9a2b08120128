# `everprof browse`: its helper program, which alone links libmicrohttpd.

all: $(BUILD)/everprof-browse

$(BUILD)/everprof-browse: $(BUILD)/obj/tools/browse/main.o $(TOOLS) $(KERNEL) $(LIB)
	$(LINK)

# everprof looks for it from its own folder.
BROWSE_HELPER = $(DESTDIR)$(BINDIR)/../libexec/everprof/everprof-browse

.PHONY: install-browse uninstall-browse
install: install-browse
install-browse: $(BUILD)/everprof-browse
	install -D -m 755 $< "$(BROWSE_HELPER)"

uninstall: uninstall-browse
uninstall-browse:
	rm -f "$(BROWSE_HELPER)"
	rmdir "$$(dirname "$(BROWSE_HELPER)")" 2>/dev/null || :
