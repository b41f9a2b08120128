# make install and make uninstall, with PREFIX and DESTDIR.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions

# The daemon reads this one place whatever the prefix, and a private prefix leaves /etc alone.
CONFIG := $(DESTDIR)/etc/everprof/everprof.conf
INSTALLS_CONFIG := $(DESTDIR)$(filter /usr /usr/local,$(PREFIX:%/=%))

MAN_NAMES := $(patsubst man/%.scd,%,$(wildcard man/*.scd))
SHARED_FILES := $(wildcard schema/*) init/everprof.conf
man_path = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)

.PHONY: man install uninstall
man: $(MAN_NAMES:%=$(BUILD)/man/%)
test-programs: man

$(BUILD)/man/%: man/%.scd
	@command -v scdoc >/dev/null || { echo "Man pages need scdoc: sudo apt-get install scdoc" >&2; exit 1; }
	@mkdir -p $(@D)
	scdoc <$< >$@

install: all man
	install -D -m 755 $(BUILD)/everprof "$(DESTDIR)$(BINDIR)/everprof"
	install -D -m 755 $(BUILD)/everprofd "$(DESTDIR)$(SBINDIR)/everprofd"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/everprof" $(SHARED_FILES)
	$(foreach name,$(MAN_NAMES),install -D -m 644 $(BUILD)/man/$(name) "$(call man_path,$(name))" &&) :
	install -D -m 644 init/completion.bash "$(DESTDIR)$(COMPLETIONDIR)/everprof"
	ln -sf everprof "$(DESTDIR)$(COMPLETIONDIR)/everprofd"
	install -D -m 644 init/everprof.sysusers "$(DESTDIR)$(SYSUSERSDIR)/everprof.conf"
	install -D -m 644 init/everprof.service.in "$(DESTDIR)$(UNITDIR)/everprof.service"
	sed -i 's|@SBINDIR@|$(SBINDIR)|; s|@BINDIR@|$(BINDIR)|' "$(DESTDIR)$(UNITDIR)/everprof.service"
ifneq ($(INSTALLS_CONFIG),)
	[ -e "$(CONFIG)" ] || [ -L "$(CONFIG)" ] || install -D -m 644 init/everprof.conf "$(CONFIG)"
endif
ifeq ($(DESTDIR),)
	@echo "To run the service: sudo systemd-sysusers && sudo systemctl enable --now everprof"
endif

# Keeps the store, the user, and a configuration that has been edited.
uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/everprof" "$(DESTDIR)$(SBINDIR)/everprofd"
	rm -f "$(DESTDIR)$(UNITDIR)/everprof.service" "$(DESTDIR)$(SYSUSERSDIR)/everprof.conf"
	rm -f "$(DESTDIR)$(COMPLETIONDIR)/everprof" "$(DESTDIR)$(COMPLETIONDIR)/everprofd"
	rm -f $(foreach name,$(MAN_NAMES),"$(call man_path,$(name))")
	rm -f $(foreach name,$(notdir $(SHARED_FILES)),"$(DESTDIR)$(DATADIR)/everprof/$(name)")
	rmdir "$(DESTDIR)$(DATADIR)/everprof" 2>/dev/null || :
ifneq ($(INSTALLS_CONFIG),)
	! cmp -s init/everprof.conf "$(CONFIG)" || rm "$(CONFIG)"
	rmdir "$(DESTDIR)/etc/everprof" 2>/dev/null || :
endif
