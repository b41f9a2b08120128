# OProfile's commands are links to everprof, in a folder of their own so that the two do not clash.

OPROFILE_COMMANDS := opreport opannotate opcontrol
OPROFILEDIR ?= $(PREFIX)/libexec/everprof/oprofile

all: $(OPROFILE_COMMANDS:%=$(BUILD)/oprofile/%)

$(OPROFILE_COMMANDS:%=$(BUILD)/oprofile/%): | $(BUILD)/everprof
	@mkdir -p $(@D)
	ln -sf ../everprof $@

.PHONY: install-oprofile uninstall-oprofile
install: install-oprofile
install-oprofile:
	install -d "$(DESTDIR)$(OPROFILEDIR)"
	$(foreach name,$(OPROFILE_COMMANDS),ln -sfr "$(DESTDIR)$(BINDIR)/everprof" "$(DESTDIR)$(OPROFILEDIR)/$(name)" &&) :

uninstall: uninstall-oprofile
uninstall-oprofile:
	rm -f $(foreach name,$(OPROFILE_COMMANDS),"$(DESTDIR)$(OPROFILEDIR)/$(name)")
	rmdir "$(DESTDIR)$(OPROFILEDIR)" "$(DESTDIR)$(PREFIX)/libexec/everprof" 2>/dev/null || :
