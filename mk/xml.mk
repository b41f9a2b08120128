# everprof-xml: everprof with libxml2, which runs the commands that write XML.

all: $(BUILD)/everprof-xml

$(BUILD)/everprof-xml: $(BUILD)/obj/tools/main.o $(XML_WRITERS) $(TOOLS) $(KERNEL) $(LIB)
	$(LINK)

# everprof looks for it from its own folder.
XML_HELPER = $(DESTDIR)$(BINDIR)/../libexec/everprof/everprof-xml

.PHONY: install-xml uninstall-xml
install: install-xml
install-xml: $(BUILD)/everprof-xml
	install -D -m 755 $< "$(XML_HELPER)"

uninstall: uninstall-xml
uninstall-xml:
	rm -f "$(XML_HELPER)"
	rmdir "$$(dirname "$(XML_HELPER)")" 2>/dev/null || :
