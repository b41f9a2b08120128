# `everprof push`: its helper program, which alone links libcurl, its units, and its tests against
# real ClickHouse engines.

all: $(BUILD)/everprof-push

$(BUILD)/everprof-push: $(BUILD)/obj/tools/push/main.o $(TOOLS) $(KERNEL) $(LIB)
	$(LINK)

# everprof looks for it from its own folder.
PUSH_HELPER = $(DESTDIR)$(BINDIR)/../libexec/everprof/everprof-push
PUSH_UNIT = $(DESTDIR)$(UNITDIR)/everprof-push
PUSH_CONFIG = $(DESTDIR)/etc/everprof/push.conf

.PHONY: install-push uninstall-push
install: install-push
install-push: $(BUILD)/everprof-push
	install -D -m 755 $< "$(PUSH_HELPER)"
	install -D -m 644 init/everprof-push.timer "$(PUSH_UNIT).timer"
	install -D -m 644 init/everprof-push.service.in "$(PUSH_UNIT).service"
	sed -i 's|@BINDIR@|$(BINDIR)|' "$(PUSH_UNIT).service"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/everprof" init/everprof-push.conf
ifneq ($(INSTALLS_CONFIG),)
	[ -e "$(PUSH_CONFIG)" ] || [ -L "$(PUSH_CONFIG)" ] || \
		install -D -m 644 init/everprof-push.conf "$(PUSH_CONFIG)"
endif

uninstall: uninstall-push
uninstall-push:
	rm -f "$(PUSH_HELPER)" "$(PUSH_UNIT).timer" "$(PUSH_UNIT).service"
	rm -f "$(DESTDIR)$(DATADIR)/everprof/everprof-push.conf"
	rmdir "$$(dirname "$(PUSH_HELPER)")" 2>/dev/null || :
ifneq ($(INSTALLS_CONFIG),)
	! cmp -s init/everprof-push.conf "$(PUSH_CONFIG)" || rm "$(PUSH_CONFIG)"
endif

# The current engine, as a library for Node.js. It takes 550 MB.
CHDB_VERSION := 3.4.0
CHDB := $(BUILD)/chdb-$(CHDB_VERSION)

$(CHDB)/installed:
	@echo "Installing chdb $(CHDB_VERSION) into $(CHDB)..." >&2
	@mkdir -p $(@D)
	@npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts \
		--no-audit --no-fund --loglevel error chdb@$(CHDB_VERSION) >&2
	@touch $@

# Debian's server is unpacked and not installed, which would start it as a service.
CLICKHOUSE := $(BUILD)/clickhouse-server

$(CLICKHOUSE)/usr/sbin/clickhouse-server:
	@rm -rf $(CLICKHOUSE) && mkdir -p $(CLICKHOUSE)
	@apt-get update -qq || :
	@cd $(CLICKHOUSE) && apt-get -qq -o APT::Sandbox::User=root download clickhouse-server && \
		dpkg-deb --extract ./*.deb .

CLICKHOUSE_SERVER = $(or $(wildcard /usr/sbin/clickhouse-server), \
	$(CLICKHOUSE)/usr/sbin/clickhouse-server)

# Debian 13 has no ClickHouse.
IF_DEBIAN_ENGINE = $(if $(shell grep -sx VERSION_CODENAME=bookworm /etc/os-release),$(1))

.PHONY: test-clickhouse
test-heavy: test-clickhouse
test-clickhouse: all workloads $(BUILD)/tests/tools/make_store
	@scripts/install-packages clickhouse $(call IF_DEBIAN_ENGINE,clickhouse-18) \
		$$(command -v npm >/dev/null || echo npm)
	+@$(SUBMAKE) -s $(CHDB)/installed $(call IF_DEBIAN_ENGINE,$(CLICKHOUSE_SERVER))
	@CHDB='$(abspath $(CHDB))' CLICKHOUSE_SERVER='$(abspath $(CLICKHOUSE_SERVER))' \
		$(RUN_TESTS) $(call IF_DEBIAN_ENGINE,tests/tools/push/heavy/debian.bats) \
		tests/tools/push/heavy/current.bats
